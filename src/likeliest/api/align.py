"""CTC forced alignment of one utterance or of a batch."""

from typing import Any

from likeliest.alignment.results import Alignment, Alignments
from likeliest.alignment.search import search_alignments
from likeliest.alignment.validation import (
    convert_matrices,
    convert_matrix,
    validate_transcript,
    validate_transcripts,
)
from likeliest.api.devices import get_first_sequence, selects_gpu
from likeliest.runtime.thread_pool import get_thread_count
lazy from likeliest.gpu.alignment import replace_device_tensors, search_on_device


def align_ctc(
    log_probabilities: Any,
    targets: Any,
    blank: int = 0,
    *,
    threads: int | None = None,
    device: Any = None,
) -> Alignment:
    """Find the most probable frames for each token of a known transcript, under a CTC model.

    The result is exact at any length. Long recordings use checkpoints in place of a table of
    backpointers.

    Args:
        log_probabilities: A ``(frames, vocabulary)`` array or tensor: the model's output after
            log-softmax. float16, float32 and float64 are read in place, with any strides.
        targets: The transcript's token indices, without blanks. A target of ``WILDCARD`` matches
            one or more frames of any audio, with probability 1.
        blank: The index of the blank token. A negative index counts from the end.
        threads: The maximum number of threads, which only long recordings use. The default is
            every core. The result does not depend on it.
        device: ``"cuda"`` or ``"cuda:N"`` aligns host input on a GPU, with the same result. A CUDA
            tensor is aligned on its own device. The result is on the host.

    Raises:
        InputError: An argument has the wrong shape, or a target is the blank or out of range.
        ObservationError: The blank or a target has a log-probability of NaN or +inf.
        ImpossibleError: The transcript needs more frames than there are, or every alignment has
            probability 0.

    Example:
        >>> probabilities = [[0.1, 0.8, 0.1], [0.3, 0.6, 0.1], [0.8, 0.1, 0.1], [0.1, 0.1, 0.8]]
        >>> alignment = lk.align_ctc(np.log(probabilities), [1, 2])
        >>> alignment.tokens.tolist(), round(alignment.score, 3)
        ([1, 1, 0, 2], -1.18)
        >>> [(span.token, span.start, span.stop) for span in alignment.spans]
        [(1, 0, 2), (2, 3, 4)]
    """
    uses_gpu = selects_gpu(device, log_probabilities)
    host_container = (
        replace_device_tensors(log_probabilities, device) if uses_gpu else log_probabilities
    )
    matrix = convert_matrix(host_container)
    frame_count, vocabulary_size = matrix.shape
    transcripts = validate_transcript(targets, frame_count, vocabulary_size, blank)
    arguments = [matrix], transcripts, get_thread_count(threads)
    states, frame_scores, scores = (
        search_on_device(log_probabilities, device, *arguments)
        if uses_gpu
        else search_alignments(*arguments)
    )
    return Alignment(states, frame_scores, scores.item(), transcripts.targets, transcripts.blank)


def align_ctc_many(
    log_probabilities: Any,
    targets: Any,
    blank: int = 0,
    *,
    lengths: Any = None,
    target_lengths: Any = None,
    threads: int | None = None,
    device: Any = None,
) -> Alignments:
    """Find the alignment that ``align_ctc`` returns for each utterance, on several threads.

    The errors are those of ``align_ctc``, for the first utterance that fails.

    Args:
        log_probabilities: A list of ``(frames, vocabulary)`` matrices, a padded
            ``(utterances, frames, vocabulary)`` array or tensor, or, with ``lengths``, the frames
            of all utterances in one matrix.
        targets: A list of transcripts, a padded ``(utterances, targets)`` array or tensor, or,
            with ``target_lengths``, the targets of all utterances in one sequence.
        blank: The index of the blank token. A negative index counts from the end.
        lengths: The frame count of each utterance. Padding is never read.
        target_lengths: The target count of each utterance. Padding is never read.
        threads: The maximum number of threads. The default is every core.
        device: As in ``align_ctc``.

    Example:
        >>> batch = np.log([[[0.2, 0.8], [0.7, 0.3]], [[0.9, 0.1], [0.5, 0.5]]])
        >>> lk.align_ctc_many(batch, [[1], [1]], lengths=[2, 1]).padded().tolist()
        [[1, 0], [1, -1]]
    """
    uses_gpu = selects_gpu(device, get_first_sequence(log_probabilities))
    host_container = (
        replace_device_tensors(log_probabilities, device) if uses_gpu else log_probabilities
    )
    matrices = convert_matrices(host_container, lengths)
    vocabulary_size = matrices[0].shape[1] if matrices else 0
    frame_counts = list(map(len, matrices))
    transcripts = validate_transcripts(
        targets, target_lengths, frame_counts, vocabulary_size, blank
    )
    arguments = matrices, transcripts, get_thread_count(threads)
    if uses_gpu:
        return Alignments(transcripts, search_on_device(log_probabilities, device, *arguments))
    return Alignments(transcripts, search_alignments(*arguments))
