"""Decoding of a batch on a device, with the CPU for the sequences that the device cannot finish."""

import contextlib
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.decoding.offline import decode_offline
from likeliest.decoding.options import DecoderOptions
from likeliest.decoding.results import Path, Paths
from likeliest.errors import DeviceError, StepError
from likeliest.gpu.constraints import DeviceConstraints
from likeliest.gpu.device import (
    Tensor,
    copy_to_device,
    copy_to_host,
    get_workspace_limit,
    resolve_device,
    torch,
    use_device,
)
from likeliest.gpu.engine import make_spans
from likeliest.gpu.engines import MAX_ROW_PADDING, estimate_step_bytes, make_engine
from likeliest.gpu.results import DevicePaths
from likeliest.gpu.segments import SegmentedDecoder
from likeliest.gpu.sources import HostSource, ResidentSource, StepSource, get_device_model
from likeliest.gpu.steps import ScoreInputs
from likeliest.models.base import Model
from likeliest.models.markov import MarkovModel
from likeliest.observations.batches import as_sequences
from likeliest.observations.row_layout import describe_batch_rows
from likeliest.observations.sequences import ListedSequences, PackedSequences, Sequences

# A longer sequence is split into segments, unless its batch has enough work to fill the device.
MAX_UNSPLIT_STEPS = 4096
_MIN_SEQUENCES_TO_FILL_DEVICE = 256


def decode_on_device(
    model: Model,
    container: Any,
    options: DecoderOptions,
    device: Any,
    constraints: dict[str, Any],
    splitting: tuple[Any, Any] | None = None,
) -> Paths:
    """Decode one sequence or, if ``splitting`` holds the ``lengths`` and ``by``, a batch."""
    if options.method is not None:
        raise DeviceError(f"a GPU decodes only exactly; use device='cpu' for {options.method}")
    is_list = splitting is not None and isinstance(container, list | tuple) and len(container) > 0
    first_container = container[0] if is_list else container
    device = resolve_device(device, first_container)
    is_resident = isinstance(first_container, torch.Tensor) and first_container.device == device
    with use_device(device):
        device_model = get_device_model(model, device)
        assert isinstance(model, MarkovModel)
        source: StepSource
        if is_resident:
            if device_model.description is None:
                raise DeviceError(
                    f"a GPU scores rows of log-scores, Gaussians with diagonal covariance, and "
                    f"symbols without context; pass the observations of {model!r} on the host"
                )
            batch, rows = _convert_tensors(model, container, splitting)
            source = ResidentSource(device_model, rows, batch.starts, batch.lengths)
            host_batch: Sequences = batch
        else:
            host_batch = _convert_host_container(model, container, splitting)
            source = HostSource(device_model, model, host_batch)
        device_constraints = DeviceConstraints(model, host_batch, source, device, constraints)
        decoder = _BatchDecoder(model, source, device_constraints, device, is_resident=is_resident)
        paths = decoder.decode(options, locates_errors=splitting is not None)
    if host_batch.keys is not None:
        paths.keys = list(host_batch.keys)
    if splitting is not None:
        is_split = any(argument is not None for argument in splitting)
        paths.row_layout = describe_batch_rows(container, host_batch, is_split=is_split)
    return paths


def _convert_host_container(
    model: Model, container: Any, splitting: tuple[Any, Any] | None
) -> Sequences:
    if splitting is not None:
        return as_sequences(container, _as_host_array(splitting[0]), model, splitting[1])
    batch = ListedSequences([model.convert_observations(container)])
    batch.is_single = True
    return batch


def _as_host_array(value: Any) -> Any:
    return copy_to_host(value) if isinstance(value, torch.Tensor) else value


def _convert_tensors(
    model: Model, container: Any, splitting: tuple[Any, Any] | None
) -> tuple[PackedSequences, Tensor]:
    """Return the batch's structure, over a placeholder array, and the ``(steps, width)`` rows."""
    lengths, by = map(_as_host_array, splitting or (None, None))
    if isinstance(container, list | tuple):
        if lengths is not None or by is not None:
            raise DeviceError("lengths and by are for one tensor, not for a list of tensors")
        lengths = list(map(len, container))
        container = torch.cat([tensor for tensor in container if len(tensor)] or container[:1])
    if container.is_complex() or container.dtype == torch.bool or not 1 <= container.ndim <= 3:
        raise DeviceError(
            f"observations must be a tensor of real numbers with 1 to 3 axes, not "
            f"{container.dtype} of shape {tuple(container.shape)}"
        )
    # An array of the same shape, with no memory, is split by the rules for host arrays.
    placeholder = np.broadcast_to(np.float32(0), container.shape)
    if splitting is None:
        if container.ndim > 2:
            raise DeviceError(f"the observations have {container.ndim} axes; use decode_many")
        batch: Any = PackedSequences(placeholder, np.zeros(1, np.int64), np.array([len(container)]))
        batch.is_single = True
    else:
        batch = as_sequences(placeholder, lengths, model, by)
    step_axis_count = 2 if batch.is_padded else 1
    step_count = math.prod(container.shape[:step_axis_count])
    width = math.prod(container.shape[step_axis_count:])
    rows = container.detach().reshape(step_count, width).contiguous()
    if rows.element_size() == 1 and rows.is_floating_point():
        rows = rows.half()  # Triton does not convert every 8-bit float type.
    if batch.row_order is not None:
        rows = rows[copy_to_device(batch.row_order, rows.device)]
    return batch, rows


class _BatchDecoder:
    """Collects the states of all steps in one array, on the device if the input is there."""

    def __init__(
        self,
        model: MarkovModel,
        source: StepSource,
        constraints: DeviceConstraints,
        device: Any,
        *,
        is_resident: bool,
    ) -> None:
        self._model = model
        self._source = source
        self._constraints = constraints
        self._device = device
        self._device_model = get_device_model(model, device)
        self._chain = self._device_model.chain
        self._is_resident = is_resident
        self._step_bytes = source.step_bytes + (model.size if constraints else 0)
        has_padding = source.lengths.sum() < source.step_count
        self._states = torch.empty(
            source.step_count, dtype=torch.int32, device=device if is_resident else "cpu"
        )
        if has_padding:
            self._states.fill_(-1)

    def decode(self, options: DecoderOptions, *, locates_errors: bool) -> Paths:
        source = self._source
        scores = np.where(source.lengths > 0, np.nan, 0.0)
        for indices, is_long in self._plan_groups():
            # The CPU raises the error again below, in the order of the sequences.
            with contextlib.suppress(StepError):
                scores[indices] = (
                    self._decode_long(indices[0]) if is_long else self._decode_group(indices)
                )
        restart_steps = {}
        for index in np.flatnonzero(~np.isfinite(scores)).tolist():
            try:
                path = self._decode_on_host(index, options)
            except StepError as error:
                raise error.relocate(sequence=index if locates_errors else None) from None
            scores[index] = path.score
            restart_steps[index] = path.breaks
        arguments = source.starts, source.lengths, scores, self._model.names
        paths = DevicePaths(self._states, *arguments, restart_steps)
        if self._is_resident:
            return paths
        restarted_paths = {index: paths[index].to_host() for index in restart_steps}
        return Paths(self._states.numpy(), *arguments, restarted_paths)

    def _plan_groups(self) -> Iterator[tuple[IntArray, bool]]:
        """Yield runs of sequences that fit the workspace together, and long ones by themselves."""
        lengths = self._source.lengths
        indices = np.flatnonzero(lengths)
        if not len(indices):
            return
        lengths = lengths[indices]
        step_bytes = estimate_step_bytes(self._chain) + self._step_bytes
        required_bytes = len(lengths) * int(lengths.max()) * step_bytes
        max_steps = get_workspace_limit(self._device, required_bytes) // step_bytes
        max_length = max(MAX_UNSPLIT_STEPS, int(lengths.sum()) // _MIN_SEQUENCES_TO_FILL_DEVICE)
        is_long = lengths > min(max_length, max_steps // MAX_ROW_PADDING)
        start = 0
        while start < len(indices):
            count = 1
            if not is_long[start]:
                group_steps = np.maximum.accumulate(lengths[start:])
                group_steps *= np.arange(1, len(group_steps) + 1)
                fits = (group_steps <= max_steps) & ~is_long[start:]
                count = len(fits) if fits.all() else int(fits.argmin())
            yield indices[start : start + count], bool(is_long[start])
            start += count

    def _load_steps(self, offset: int, start: int, stop: int) -> ScoreInputs | None:
        inputs = self._source.load_steps(offset + start, offset + stop)
        if inputs is None or not self._constraints:
            return inputs
        exclusions = self._constraints.load_exclusions(offset + start, offset + stop)
        return inputs._replace(exclusions=exclusions)

    def _store_states(self, offset: int, start: int, path: Tensor) -> None:
        """Map internal states to the model's, and store them. Padding stays -1."""
        model_states = self._device_model.model_states
        if model_states is not None:
            path = torch.where(path < 0, path, model_states[path.clamp(0, len(model_states) - 1)])
        destination = self._states[offset + start :][: len(path)]
        if destination.data_ptr() != path.data_ptr():
            destination.copy_(path)

    def _decode_group(self, indices: IntArray) -> FloatArray | float:
        starts = self._source.starts[indices]
        lengths = self._source.lengths[indices]
        offset = int(starts[0])
        step_count = int(starts[-1] + lengths[-1]) - offset
        inputs = self._load_steps(offset, 0, step_count)
        if inputs is None:
            return np.nan
        spans = make_spans(starts - offset, lengths, self._device)
        engine = make_engine(self._chain, inputs, len(indices), spans.max_length)
        engine.run_forward(inputs, spans, self._chain.initial_scores, len(indices))
        path = self._states[offset : offset + step_count]
        if not self._is_resident:
            path = torch.empty_like(path, device=self._device)
        engine.trace_back(spans, path)
        self._store_states(offset, 0, path)
        return copy_to_host(engine.totals[2])

    def _decode_long(self, index: int) -> float:
        offset = int(self._source.starts[index])
        return SegmentedDecoder(
            self._chain,
            partial(self._load_steps, offset),
            partial(self._store_states, offset),
            int(self._source.lengths[index]),
            self._step_bytes,
        ).decode()

    def _decode_on_host(self, index: int, options: DecoderOptions) -> Path:
        values = self._source.get_host_values(index)
        constraints = self._constraints.get_host_arguments(index)
        path = decode_offline(self._model, values, options, **constraints)
        start = self._source.starts[index]
        self._states[start : start + len(path)] = torch.from_numpy(path.states)
        return path
