"""The interface of the batched Viterbi kernels."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from likeliest.array_types import IntArray
from likeliest.gpu.device import Tensor, copy_to_device, torch
from likeliest.gpu.steps import ScoreInputs
from likeliest.models.trellis import Trellis


class DeviceChain(NamedTuple):
    """A model's internal states and transitions on a device, as float64 padded with -inf.

    Attributes:
        state_count: The number of internal states.
        transitions: ``(width, width)``, indexed ``[from, to]``.
        initial_scores: ``(1, width)``.
        final_scores: ``(width,)``.
        tie_order: ``(width,)`` int32 states, in the order in which they win a tie at the last step.
    """

    state_count: int
    transitions: Tensor
    initial_scores: Tensor
    final_scores: Tensor
    tie_order: Tensor


def copy_chain(trellis: Trellis, width: int, device: Any) -> DeviceChain:
    """Copy time-invariant transitions to a device, padded to ``width`` states."""
    state_count = trellis.state_count
    edges = trellis.edges
    assert edges is not None
    transitions = np.full((width, width), -np.inf)
    transitions[edges.sources, edges.targets] = edges.weights
    boundary_scores = trellis.boundary_scores
    initial_scores = np.full((1, width), -np.inf)
    initial_scores[0, :state_count] = boundary_scores.initial_scores[:state_count]
    final_scores = np.full(width, -np.inf)
    final_scores[:state_count] = boundary_scores.final_scores[:state_count]
    tie_order = np.append(boundary_scores.tie_order, np.arange(state_count, width))
    arrays = transitions, initial_scores, final_scores, tie_order.astype(np.int32)
    return DeviceChain(state_count, *(copy_to_device(array, device) for array in arrays))


class Spans(NamedTuple):
    """Non-empty ranges of steps: sequences, or the segments of one.

    Attributes:
        starts: ``(spans,)`` int64 indices into the observations and the path.
        lengths: ``(spans,)`` int64.
        max_length: The largest of ``lengths``.
    """

    starts: Tensor
    lengths: Tensor
    max_length: int


def make_spans(starts: IntArray, lengths: IntArray, device: Any) -> Spans:
    """Copy the spans' bounds to the device, in one transfer."""
    device_starts, device_lengths = copy_to_device(np.stack([starts, lengths]), device)
    return Spans(device_starts, device_lengths, int(lengths.max()))


class Engine(ABC):
    """The workspace and the kernels for decoding some spans at once.

    Attributes:
        exit_scores: ``(spans, width)`` normalized scores after each span's last step.
        end_states: ``(spans,)`` int32: the last state from which ``trace_back`` starts. The forward
            pass sets it to the best one, with the final scores added.
        previous_states: ``(spans,)`` int32: the state before each span on its traced path.
        totals: ``(3, spans)``: each span's score increment, its rounding error, and the path's
            score if the span is a complete sequence. The last is not finite if the CPU must decode
            the span; the first is not finite too, unless only the final scores are in the way.
    """

    def __init__(self, chain: DeviceChain, span_count: int, planned_count: int) -> None:
        """Allocate for ``span_count`` spans, with the kernels that suit ``planned_count``."""
        self.chain = chain
        self._planned_count = planned_count
        self.span_count = span_count
        self.width = len(chain.final_scores)
        self.exit_scores = chain.transitions.new_empty((span_count, self.width))
        self.totals = chain.transitions.new_empty((3, span_count))
        self.end_states = chain.tie_order.new_empty(span_count)
        self.previous_states = torch.empty_like(self.end_states)

    def make_replica(self, chain: DeviceChain, span_count: int, max_length: int) -> Engine:
        """Make an engine of another size that launches the same compiled code."""
        cls: Any = type(self)
        return cls(chain, span_count, max_length, self._planned_count)

    @abstractmethod
    def get_specialization(self) -> Hashable:
        """Identify the compiled code that this engine launches, apart from its inputs."""

    @abstractmethod
    def run_forward(
        self,
        inputs: ScoreInputs,
        spans: Spans,
        entry_scores: Tensor,
        first_count: int,
        span_indices: Tensor | None = None,
    ) -> None:
        """Run the recurrence over the spans, and keep what ``trace_back`` needs.

        Args:
            inputs: The observations.
            spans: The steps to decode.
            entry_scores: ``(spans, width)`` scores before each span, or one row for all.
            first_count: The number of leading spans that start a sequence. Their entry scores are
                initial scores, and their first step takes no transition.
            span_indices: If given, the only spans whose entry scores have changed.
        """

    @abstractmethod
    def trace_back(self, spans: Spans, path: Tensor, span_indices: Tensor | None = None) -> None:
        """Write the internal states of all spans, or of some, into the int32 ``path``."""
