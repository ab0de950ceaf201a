"""Models, observations and constraints, in the form that the device kernels read."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from likeliest.array_types import FloatArray, IntArray
from likeliest.errors import DeviceError
from likeliest.forward_backward.corpus import Corpus
from likeliest.gpu import large, steps
from likeliest.gpu.device import Tensor, copy_to_device, copy_to_host, torch
from likeliest.gpu.engine import copy_chain
from likeliest.gpu.engines import pad_state_count
from likeliest.gpu.steps import ScoreInputs
from likeliest.models.base import Model
from likeliest.models.description import DiagonalGaussians, ScoreLookup, ScoreRows
from likeliest.models.markov import MarkovModel
from likeliest.observations.schema import Values
from likeliest.observations.sequences import Sequences

_TRANSFERABLE_DTYPES = frozenset(map(np.dtype, "bBhilqefd"))


class DeviceModel:
    """A model's arrays on one device.

    Attributes:
        description: How observations are scored on the device, or None if only the host can.
        chain: The transitions among internal states.
        model_states: The model state of each internal state, or None for the identity.
    """

    def __init__(self, model: MarkovModel, device: Any) -> None:
        trellis = model.trellis
        self.device = device
        self.description = model.describe_scores()
        self.model_state_count = model.size
        self.chain = copy_chain(trellis, pad_state_count(trellis.state_count), device)
        model_states = trellis.expansion.model_states
        self.model_states = None if model_states is None else copy_to_device(model_states, device)
        # A padding state repeats the last state's emission, so that it reads valid memory.
        states = np.arange(len(self.chain.final_scores)).clip(max=trellis.state_count - 1)
        states = states if model_states is None else model_states[states]
        self.columns = states if model.columns is None else model.columns[states]
        self.state_indices = copy_to_device(states.astype(np.int32), device)
        self.emission_indices = copy_to_device(self.columns.astype(np.int32), device)
        self._shared_table = model.shared_table

    @cached_property
    def _parameters(self) -> Tensor:
        description = self.description
        if isinstance(description, ScoreLookup):
            return self._copy_lookup_table(description.table)
        if isinstance(description, DiagonalGaussians):
            parameters = np.append(description.parameters, description.min_score)
            return copy_to_device(parameters, self.device)
        return self.chain.final_scores  # never read

    @cached_property
    def _shared_parameters(self) -> Tensor:
        assert self._shared_table is not None
        return self._copy_lookup_table(self._shared_table)

    def _copy_lookup_table(self, table: FloatArray) -> Tensor:
        extra_rows = np.repeat([[np.nan], [0.0]], table.shape[1], axis=1)
        return copy_to_device(np.concatenate([table, extra_rows]), self.device)

    def accepts_width(self, width: int) -> bool:
        """Test whether the device can score observations of ``width`` numbers each."""
        if isinstance(self.description, ScoreRows):
            return width == self.description.width or (
                self.description.width is None and width > self.columns.max()
            )
        if isinstance(self.description, DiagonalGaussians):
            return width == len(self.description.parameters)
        return self.description is not None and width == 1

    def describe_observations(self, observations: Tensor) -> ScoreInputs:
        """Make the inputs from which the device scores ``(steps, width)`` observations."""
        description = self.description
        if isinstance(description, ScoreLookup):
            return self._make_lookup_inputs(observations, self._parameters)
        if isinstance(description, DiagonalGaussians):
            inputs = self._make_inputs(steps.GAUSSIAN, observations, self._parameters)
            return inputs._replace(parameter_width=description.parameters.shape[2])
        return self._make_inputs(steps.SCORE_ROWS, observations, self._parameters)

    def describe_row_indices(self, row_indices: IntArray) -> ScoreInputs:
        """Make the inputs for steps that the host has mapped to rows of the shared table."""
        if len(self._shared_parameters) <= 256:
            row_indices = row_indices.astype(np.uint8)
        observations = copy_to_device(row_indices[:, None], self.device)
        return self._make_lookup_inputs(observations, self._shared_parameters)

    def describe_scores(self, score_table: FloatArray) -> ScoreInputs:
        """Make the inputs for ``(steps, model states)`` scores that the host has computed."""
        observations = copy_to_device(score_table, self.device)
        inputs = self._make_inputs(steps.SCORE_ROWS, observations, self.chain.final_scores)
        return inputs._replace(emission_indices=self.state_indices)

    def _make_lookup_inputs(self, observations: Tensor, table: Tensor) -> ScoreInputs:
        inputs = self._make_inputs(steps.LOOKUP, observations, table)
        return inputs._replace(parameter_width=table.shape[1], value_count=len(table) - 2)

    def _make_inputs(self, kind: Any, observations: Tensor, parameters: Tensor) -> ScoreInputs:
        return ScoreInputs(
            kind,
            observations,
            parameters,
            self.emission_indices,
            exclusions=None,
            observation_width=observations.shape[1],
            parameter_width=0,
            value_count=0,
            model_state_count=self.model_state_count,
        )


_device_models: WeakKeyDictionary[Model, dict[Any, DeviceModel]] = WeakKeyDictionary()


def get_device_model(model: Model, device: Any) -> DeviceModel:
    """Return the model's copy on a device, which lasts as long as the model.

    Raises:
        DeviceError: The device has no kernel for this kind of model.
    """
    copies = _device_models.setdefault(model, {})
    if device not in copies:
        if not (isinstance(model, MarkovModel) and model.trellis.is_time_invariant):
            raise DeviceError(
                f"a GPU decodes an HMM, a Chain or a CRF whose transitions are the same at every "
                f"step; use device='cpu' for {model!r}"
            )
        if model.trellis.state_count > large.MAX_STATES:
            raise DeviceError(
                f"a GPU decodes at most {large.MAX_STATES:,} states, because it stores transitions "
                f"densely, but the model has {model.trellis.state_count:,}; use device='cpu'"
            )
        copies[device] = DeviceModel(model, device)
    return copies[device]


class StepSource(ABC):
    """The steps of a batch, numbered consecutively, perhaps with padding between the sequences.

    Attributes:
        starts: ``(sequences,)``: each sequence's first step, in increasing order.
        lengths: ``(sequences,)`` step counts.
        step_count: The number of steps, with the padding.
        step_bytes: The device memory that ``load_steps`` allocates for each step.
    """

    starts: IntArray
    lengths: IntArray
    step_count: int
    step_bytes = 0

    @abstractmethod
    def load_steps(self, start: int, stop: int) -> ScoreInputs | None:
        """Make the inputs of a range of steps, or return None if the CPU must examine them."""

    @abstractmethod
    def get_host_values(self, index: int) -> Values:
        """Return one sequence for a CPU decoder."""


class ResidentSource(StepSource):
    """Observations that are already on the device, as a ``(steps, width)`` tensor."""

    def __init__(
        self, device_model: DeviceModel, observations: Tensor, starts: IntArray, lengths: IntArray
    ) -> None:
        self._device_model = device_model
        self._observations = observations
        self.starts = starts
        self.lengths = lengths
        self.step_count = len(observations)

    def load_steps(self, start: int, stop: int) -> ScoreInputs | None:
        return _describe_observations(self._device_model, self._observations[start:stop])

    def get_host_values(self, index: int) -> Values:
        start = self.starts[index]
        rows = copy_to_host(self._observations[start : start + self.lengths[index]])
        return rows[:, 0] if rows.shape[1] == 1 else rows


def _describe_observations(device_model: DeviceModel, observations: Tensor) -> ScoreInputs | None:
    if not device_model.accepts_width(observations.shape[1]):
        return None
    description = device_model.description
    if isinstance(description, ScoreRows) and description.width is None:
        # The kernels read only the used columns, but a step is missing only if all are NaN.
        is_nan = torch.isnan(observations[:, int(device_model.columns[0])])
        if not torch.isnan(observations[is_nan]).all():
            return None
    return device_model.describe_observations(observations)


class HostSource(StepSource):
    """Observations on the host. Those that the device cannot score are scored before the copy."""

    def __init__(self, device_model: DeviceModel, model: Model, batch: Sequences) -> None:
        self._device_model = device_model
        self._model = model
        self._batch = batch
        self._values = batch.concatenate_all()
        self._offsets = batch.get_offsets()
        self.starts = self._offsets[:-1]
        self.lengths = batch.lengths
        self.step_count = len(self._values)
        self._rows = self._get_numeric_rows()
        if self._rows is not None:
            self.step_bytes = self._rows[:1].nbytes
        else:
            self.step_bytes = 4 if model.shared_table is not None else 8 * model.trellis.state_count

    def _get_numeric_rows(self) -> NDArray[Any] | None:
        values = self._values
        if not isinstance(values, np.ndarray) or values.dtype not in _TRANSFERABLE_DTYPES:
            return None
        rows = values[:, None] if values.ndim == 1 else values
        return rows if rows.ndim == 2 and self._device_model.accepts_width(rows.shape[1]) else None

    def load_steps(self, start: int, stop: int) -> ScoreInputs | None:
        device_model = self._device_model
        if self._rows is not None:
            observations = copy_to_device(self._rows[start:stop], device_model.device)
            return _describe_observations(device_model, observations)
        block = Corpus(self._model, self._values, self._offsets).score_block(start, stop)
        if block.score_table is self._model.shared_table:
            return device_model.describe_row_indices(block.row_indices)
        return device_model.describe_scores(self._model.expand_block(block).score_table)

    def get_host_values(self, index: int) -> Values:
        return self._batch[index]
