"""The validation of transcripts, in one pass. NumPy's calls would outlast a short alignment."""

from likeliest.array_types import IntArray
from likeliest.kernels.jit import gil_kernel

# It is not -1, so that padding passed without its lengths is an error.
WILDCARD = -2
ALL_VALID = -1


@gil_kernel
def find_invalid_transcript(
    targets: IntArray,
    target_offsets: IntArray,
    frame_offsets: IntArray,
    vocabulary_size: int,
    blank: int,
) -> int:
    """Return the first utterance with an invalid target or too few frames, or ``ALL_VALID``."""
    for utterance in range(len(target_offsets) - 1):
        min_frame_count = 0
        previous_token = blank
        for index in range(target_offsets[utterance], target_offsets[utterance + 1]):
            token = targets[index]
            if token != WILDCARD and (token == blank or not 0 <= token < vocabulary_size):
                return utterance
            min_frame_count += 2 if token == previous_token else 1
            previous_token = token
        if min_frame_count > frame_offsets[utterance + 1] - frame_offsets[utterance]:
            return utterance
    return ALL_VALID
