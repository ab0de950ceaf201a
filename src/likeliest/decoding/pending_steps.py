"""Conversion of pending steps between blocks and the layout-free form in a stream's state."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.decoding.state_reader import StateReader
from likeliest.kernels import layouts
from likeliest.kernels.csr import CsrTransitions
from likeliest.kernels.layouts import Block, DensePerStep, Edges, FactoredTransitions, SlicedEll
from likeliest.kernels.simd import LANES
from likeliest.models.trellis import Trellis
from likeliest.observations.conversion import get_identity_rows
from likeliest.runtime.spill_buffer import get_chunk_bytes

# What distinguishes the transitions of some steps: lists by source, the ``(steps, variables)``
# evidence of a factored trellis, or None for a time-invariant one.
type StepTransitions = CsrTransitions | IntArray | None

# A source, a target and a weight in a block.
_EDGE_BYTES = 16


class _StepEdges(NamedTuple):
    """The allowed transitions into consecutive steps, as ``(edges,)`` arrays ordered by step."""

    steps: IntArray
    sources: IntArray
    targets: IntArray
    weights: FloatArray


def get_step_transitions(trellis: Trellis, block: Block, start: int, stop: int) -> StepTransitions:
    """Extract the transitions into rows ``start`` to ``stop`` of a padded block."""
    if trellis.is_time_invariant:
        return None
    if isinstance(block.transitions, FactoredTransitions):
        return block.transitions.evidence[start:stop]
    return trellis.get_csr_transitions(block.transitions, start, stop, len(block.emission_indices))


def export_backpointers(backpointers: IntArray) -> IntArray:
    """Zero the ``(steps, states)`` backpointers that lead from unreachable states to padding."""
    return np.where(backpointers < backpointers.shape[1], backpointers, 0)


def export_transitions(chunks: Iterable[StepTransitions]) -> dict[str, Any] | None:
    """Make the ``"transitions"`` field of a state from consecutive chunks of steps."""
    fields = [_export_chunk(chunk) for chunk in chunks if chunk is not None]
    if not fields:
        return None
    return {name: np.concatenate([chunk[name] for chunk in fields]) for name in fields[0]}


def _export_chunk(transitions: CsrTransitions | IntArray) -> dict[str, Any]:
    if isinstance(transitions, np.ndarray):
        return {"evidence": transitions}
    offsets, targets, weights, width = transitions
    edges = slice(offsets[0], offsets[-1])
    return {
        "edge_counts": np.diff(offsets[::width]),
        "sources": np.repeat(np.arange(len(offsets) - 1) % width, np.diff(offsets)).astype(
            np.int32
        ),
        "targets": targets[edges].astype(np.int32),
        "weights": weights[edges],
    }


def import_blocks(
    state: StateReader,
    trellis: Trellis,
    shape: tuple[int, int],
    padded_state_count: int,
    memory_limit: int,
) -> Iterator[Block]:
    """Yield the pending steps of a state as padded blocks, each small beside ``memory_limit``.

    ``shape`` is the expected ``(pending steps, states)``.
    """
    step_count, state_count = shape
    emission_scores = state.get_scores("emission_scores", shape)
    if not step_count:
        return
    step_bytes = emission_scores[0].nbytes
    evidence = edges = None
    if trellis.is_factored:
        evidence = state.get_section("transitions").get_indices(
            "evidence", (step_count, None), np.iinfo(np.int32).max, start=-1
        )
    elif not trellis.is_time_invariant:
        edges = _read_edges(state.get_section("transitions"), step_count, state_count)
        step_bytes += _EDGE_BYTES * len(edges.weights) // step_count
    # Padding states take their scores from an extra column of -inf.
    emission_indices = np.arange(padded_state_count, dtype=np.uint32).clip(max=state_count)
    chunk_steps = get_chunk_bytes(memory_limit) // step_bytes + 1
    for start in range(0, step_count, chunk_steps):
        stop = min(start + chunk_steps, step_count)
        table = np.full((stop - start, state_count + 1), -np.inf)
        table[:, :state_count] = emission_scores[start:stop]
        transitions: Any
        if edges is None:
            inputs = (
                None if evidence is None else np.array(evidence[start:stop], np.int32, order="C")
            )
            transitions = trellis.get_transitions(start, stop - start, inputs)
        elif trellis.has_fixed_states:
            chunk = _select_steps(edges, start, stop)
            transitions = _make_sliced_ell(chunk, stop - start, padded_state_count)
        else:
            transitions = _make_dense_per_step(_select_steps(edges, start, stop), stop - start)
        yield Block(transitions, emission_indices, table, get_identity_rows(stop - start))


def _read_edges(section: StateReader, step_count: int, state_count: int) -> _StepEdges:
    edge_counts = section.get_indices("edge_counts", (step_count,), state_count**2 + 1)
    shape = (int(edge_counts.sum()),)
    sources = section.get_indices("sources", shape, state_count)
    targets = section.get_indices("targets", shape, state_count)
    weights = section.get_scores("weights", shape)
    steps = np.repeat(np.arange(step_count), edge_counts.astype(np.int64))
    return _StepEdges(steps, sources, targets, weights)


def _select_steps(edges: _StepEdges, start: int, stop: int) -> _StepEdges:
    selection = slice(*np.searchsorted(edges.steps, [start, stop]))
    return _StepEdges(
        edges.steps[selection] - start,
        edges.sources[selection].astype(np.int64),
        edges.targets[selection].astype(np.int64),
        edges.weights[selection],
    )


def _make_sliced_ell(edges: _StepEdges, step_count: int, width: int) -> SlicedEll:
    # The per-step layout equals that of one matrix whose targets are those of all the steps.
    targets = edges.steps * width + edges.targets
    stacked = Edges(step_count * width, edges.sources, targets, edges.weights)
    return layouts.make_sliced_ell([stacked], varying=False)._replace(per_step=width // LANES)


def _make_dense_per_step(edges: _StepEdges, step_count: int) -> DensePerStep:
    """Use the one layout that stays valid when a decoder later gains states."""
    offsets = np.searchsorted(edges.steps, np.arange(step_count + 1))
    matrices = []
    for start, stop in pairwise(offsets):
        sources = edges.sources[start:stop]
        targets = edges.targets[start:stop]
        matrix = np.full((sources.max(initial=0) + 1, targets.max(initial=0) + 1), -np.inf)
        matrix[sources, targets] = edges.weights[start:stop]
        matrices.append(matrix)
    return layouts.make_dense_per_step(matrices)
