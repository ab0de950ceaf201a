"""CTC alignment of a batch on a device, with the CPU for the utterances that it cannot finish."""

import functools
from typing import Any

import numpy as np

from likeliest.alignment.search import SearchResult, search_alignments
from likeliest.alignment.validation import Matrix, Transcripts, validate_transcripts
from likeliest.array_types import IntArray
from likeliest.errors import DeviceError, StepError
from likeliest.gpu import ctc
from likeliest.gpu.device import (
    Tensor,
    copy_to_device,
    copy_to_host,
    get_workspace_limit,
    resolve_device,
    torch,
    use_device,
)
from likeliest.kernels.alignment.transcripts import WILDCARD

_RESULT_BYTES_PER_FRAME = 12


def _list_parts(container: Any) -> list[Any]:
    return list(container) if isinstance(container, list | tuple) and container else [container]


def _locate_input(container: Any, requested_device: Any) -> tuple[Any, bool]:
    """Return the device to use, and whether all of the log-probabilities are already on it."""
    parts = _list_parts(container)
    device = resolve_device(requested_device, parts[0])
    return device, all(isinstance(part, torch.Tensor) and part.device == device for part in parts)


def _make_placeholder(tensor: Tensor) -> Matrix:
    is_real = not (tensor.is_complex() or tensor.dtype == torch.bool)
    return np.broadcast_to(np.float32(0) if is_real else np.False_, tensor.shape)


def replace_device_tensors(container: Any, requested_device: Any) -> Any:
    """Replace tensors on the device by arrays of their shape with no memory, for validation."""
    if not _locate_input(container, requested_device)[1]:
        return container
    if isinstance(container, torch.Tensor):
        return _make_placeholder(container)
    return list(map(_make_placeholder, container))


def search_on_device(
    container: Any,
    requested_device: Any,
    matrices: list[Matrix],
    transcripts: Transcripts,
    threads: int,
) -> SearchResult:
    """Compute ``search_alignments`` on a device.

    Args:
        container: The caller's log-probabilities.
        requested_device: The ``device`` argument.
        matrices: The converted log-probabilities, or placeholders if they are on the device.
        transcripts: The validated transcripts.
        threads: The threads for an utterance that the CPU aligns.
    """
    device, is_resident = _locate_input(container, requested_device)
    frame_counts = np.diff(transcripts.frame_offsets)
    frame_count = frame_counts.sum()
    result = SearchResult(
        np.empty(frame_count, np.int32),
        np.empty(frame_count),
        np.where(frame_counts > 0, np.nan, 0.0),
    )
    if not frame_count:
        return result
    first_rows = transcripts.frame_offsets[:-1]
    with use_device(device):
        if not is_resident:
            rows = copy_to_device(np.concatenate(matrices), device)
        elif not isinstance(container, torch.Tensor):
            parts = zip(container, frame_counts.tolist(), strict=True)
            rows = torch.cat([tensor.detach()[:count] for tensor, count in parts])
        else:
            rows = container.detach().flatten(0, -2).contiguous()
            if container.ndim == 3:
                first_rows = np.arange(len(container)) * container.shape[1]
        if rows.element_size() == 1 or not rows.is_floating_point():
            rows = rows.double()
        _align_groups(rows, first_rows, transcripts, result)
        for index in np.flatnonzero(~np.isfinite(result.scores)).tolist():
            matrix = copy_to_host(rows[first_rows[index] :][: frame_counts[index]])
            _align_on_host(matrix, transcripts, index, threads, result)
    return result


def _align_groups(
    rows: Tensor, first_rows: IntArray, transcripts: Transcripts, result: SearchResult
) -> None:
    """Align every utterance that the kernel can hold, in groups that fit the workspace."""
    frame_counts = np.diff(transcripts.frame_offsets)
    pair_counts = np.diff(transcripts.target_offsets) + 1
    byte_counts = frame_counts * (pair_counts + _RESULT_BYTES_PER_FRAME)
    max_bytes = get_workspace_limit(rows.device, byte_counts.sum())
    remaining = np.flatnonzero(
        (frame_counts > 0) & (pair_counts <= ctc.MAX_PAIRS) & (byte_counts <= max_bytes)
    )
    while len(remaining):
        count = np.searchsorted(np.cumsum(byte_counts[remaining]), max_bytes, side="right")
        indices, remaining = np.split(remaining, [count])
        width = ctc.get_width(int(pair_counts[indices].max()))
        _verify_kernel(rows.device, rows.dtype, width)
        group = ctc.align_group(rows, first_rows, transcripts, indices, width)
        is_in_group = np.zeros(len(frame_counts), np.bool_)
        is_in_group[indices] = True
        frames = slice(None) if is_in_group.all() else np.repeat(is_in_group, frame_counts)
        result.states[frames] = group.states
        result.frame_scores[frames] = group.frame_scores
        result.scores[indices] = group.scores


def _align_on_host(
    matrix: Matrix, transcripts: Transcripts, index: int, threads: int, result: SearchResult
) -> None:
    targets = transcripts.get_targets(index)
    offsets = np.array([0, len(targets)]), np.array([0, len(matrix)])
    try:
        utterance = search_alignments(
            [matrix], Transcripts(targets, *offsets, transcripts.blank, False), threads
        )
    except StepError as error:
        raise error.relocate(sequence=index if transcripts.is_batch else None) from None
    frames = slice(*transcripts.frame_offsets[index : index + 2])
    result.states[frames] = utterance.states
    result.frame_scores[frames] = utterance.frame_scores
    result.scores[index] = utterance.scores[0]


@functools.cache
def _verify_kernel(device: Any, dtype: Any, width: int) -> None:
    """Raise ``DeviceError`` unless the kernel agrees with the CPU on a problem with ties."""
    rng = np.random.default_rng(0)
    # The transcript spans several warps, if the kernel has them.
    targets = rng.choice([1, 2, 3, WILDCARD], min(width, 128) - 1)
    matrix = -rng.integers(0, 4, (2 * len(targets), 4)).astype(np.float64)
    transcripts = validate_transcripts([targets], None, [len(matrix)], matrix.shape[1], 0)
    rows = copy_to_device(matrix, device).to(dtype)
    zeros = np.zeros(1, np.int64)
    actual = ctc.align_group(rows, zeros, transcripts, zeros, width)
    if not all(
        map(np.array_equal, actual, search_alignments([matrix], transcripts, 1), strict=True)
    ):
        raise DeviceError(
            f"the alignment kernel for {dtype} and {width} pairs disagrees with the CPU on "
            f"{device}; use device='cpu'"
        )
