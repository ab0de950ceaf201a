"""Migration of a stream in a pickle of commit e5f593a to version 1 of the logical state.

That commit pickled a decoder's buffers: rows are padded to a SIMD width, and unused entries hold
uninitialized memory. The attribute names in this module are those of that commit, and must never
be renamed. ``Stream.get_state`` documents the fields of the result.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from likeliest.array_types import IntArray
from likeliest.decoding.methods import Beam, PeekReset, PeekSearch, RandomizedPeekSearch, Steered
from likeliest.decoding.options import DEFAULT_MEMORY_LIMIT
from likeliest.decoding.stream import Stream
from likeliest.io.checkpoint import constructors, validation
from likeliest.io.checkpoint.converter import Converter
from likeliest.io.checkpoint.records import Record
from likeliest.models.candidates import MAX_CANDIDATES

type _Fields = dict[str, Any]

_STREAM_ATTRIBUTES = frozenset(
    {"model", "peak_pending", "_decoder", "_namer", "_context", "_finished", "_ready"}
)
_SLICE_HEIGHT = 8  # The targets in one slice of the sliced ELLPACK layout.
_NO_STATE = -1


def build_stream(record: Record, converter: Converter, cls: type[Stream] = Stream) -> Stream:
    """Construct the stream of a record, with any attributes that a user had added."""
    attributes = record.attributes
    model = converter.convert(attributes["model"])
    decoder = _ReleasedDecoder(attributes["_decoder"], converter, model)
    state = {
        "version": 1,
        "model": model,
        "method": decoder.make_method(),
        "options": decoder.get_options(),
        "peak_pending": converter.convert(attributes["peak_pending"]),
        "is_finished": attributes["_finished"],
        "unreturned_states": converter.convert(attributes["_ready"]),
        "context": converter.convert(attributes["_context"]),
        "state_mapper": _convert_state_mapper(attributes["_namer"], converter, model),
        "decoder": decoder.get_state(),
    }
    stream = validation.restore_stream(state, cls)
    user_names = [name for name in attributes if name not in _STREAM_ATTRIBUTES]
    vars(stream).update(converter.convert_attributes(record, *user_names))
    return stream


def _convert_state_mapper(mapper: Record | None, converter: Converter, model: Any) -> Any:
    if mapper is None:
        return None
    if mapper.class_name == "_LastOfHistory":
        return {}
    pending = converter.convert(mapper.attributes["_pending"].items)
    if mapper.class_name == "_CandidateNames":
        return {"candidates": pending, "dtype": mapper.attributes["_dtype"].name.split(".")[-1]}
    no_rows = np.empty((0, len(model.variables)), np.int32)
    return {
        "last_interface_state": converter.convert(mapper.attributes["_last"]),
        "pending_evidence": np.concatenate([no_rows, *pending]),
    }


def _fit_columns(rows: Any, column_count: int, fill_value: float) -> Any:
    """Cut or pad a two-dimensional array to ``column_count`` columns."""
    padding = [(0, 0), (0, max(column_count - rows.shape[1], 0))]
    return np.pad(rows[:, :column_count], padding, constant_values=fill_value)


def _zero_invalid_indices(indices: IntArray, stop: int) -> IntArray:
    return np.where((indices >= 0) & (indices < stop), indices, 0)


def _list_spilled_entries(spill_buffer: Record | None) -> list[Any]:
    """Return ``(first step, stop step, item, bytes)`` for each entry, oldest first."""
    return [] if spill_buffer is None else spill_buffer.items


def _select_edges(edges: tuple[Any, ...], start: int, stop: int) -> _Fields:
    """Make the ``"transitions"`` of rows ``start`` to ``stop`` from a list ordered by row."""
    rows, sources, targets, weights = edges
    is_selected = (rows >= start) & (rows < stop) & (weights > -np.inf)
    return {
        "edge_counts": np.bincount(rows[is_selected] - start, minlength=stop - start),
        "sources": sources[is_selected].astype(np.int64),
        "targets": targets[is_selected].astype(np.int64),
        "weights": weights[is_selected],
    }


def _list_csr_edges(offsets: Any, targets: Any, weights: Any, width: int) -> tuple[Any, ...]:
    rows, sources = np.divmod(constructors.expand_offsets(offsets, len(targets)), width)
    return rows, sources, targets, weights


def _list_sliced_edges(
    offsets: Any, sources: Any, weights: Any, slices_per_step: int
) -> tuple[Any, ...]:
    slices = constructors.expand_offsets(offsets * _SLICE_HEIGHT, len(sources))
    stacked_targets = slices * _SLICE_HEIGHT + np.arange(len(slices)) % _SLICE_HEIGHT
    rows, targets = np.divmod(stacked_targets, slices_per_step * _SLICE_HEIGHT)
    return rows, sources, targets, weights


def _list_dense_edges(shapes: Any, weights: Any) -> tuple[Any, ...]:
    """``shapes`` has each step's offset into ``weights``, source count and target count."""
    offsets, source_counts, target_counts = shapes.T
    entry_count = offsets[-1] + source_counts[-1] * target_counts[-1]
    weights = weights[:entry_count]
    rows = constructors.expand_offsets(np.append(offsets, entry_count), len(weights))
    sources, targets = np.divmod(np.arange(len(rows)) - offsets[rows], target_counts[rows])
    return rows, sources, targets, weights


class _ReleasedDecoder:
    """Reads the record of an exact, beam or fixed-lag decoder."""

    def __init__(self, record: Record, converter: Converter, model: Any) -> None:
        self._class_name = record.class_name
        self._attributes = record.attributes
        self._convert = converter.convert
        self._step_count = int(self._get_value("steps"))
        self._committed_count = int(self._get_value("final"))
        self._has_fixed_states = model.trellis.has_fixed_states
        if self._has_fixed_states:
            self._state_count = model.trellis.state_count
        else:
            self._state_count = int(np.clip(self._get_value("_width"), 1, MAX_CANDIDATES))

    def _get_value(self, name: str) -> Any:
        return self._convert(self._attributes[name])

    def _get_scores(self, name: str) -> Any:
        scores = self._get_value(name)
        return None if scores is None else scores[: self._state_count]

    def make_method(self) -> Any:
        """Return the method that the decoder implements, or None for exact decoding."""
        match self._class_name:
            case "Exact":
                return None
            case "Beaming":
                return Beam(len(self._get_value("_scores")))
            case "Steering":
                return Steered(self._get_value("_latency"))
            case "Searching":
                return PeekSearch(*map(self._get_value, ("_latency", "_discount", "_beam")))
            case "Randomized":
                return RandomizedPeekSearch(self._get_value("_latency"))
            case "Resetting":
                return PeekReset(self._get_value("_latency"))
        raise ValueError(f"unknown decoder class {self._class_name!r}")

    def get_options(self) -> _Fields:
        """Return the ``"options"`` field. Only an exact decoder stored a memory limit, halved."""
        half_limit = self._convert(self._attributes.get("_memory", DEFAULT_MEMORY_LIMIT // 2))
        return {
            "threads": self._convert(self._attributes.get("_threads")),
            "on_impossible": "restart" if self._get_value("_restarts") else "error",
            "memory_limit": max(2 * half_limit, 1),
        }

    def get_state(self) -> _Fields:
        """Return the ``"decoder"`` field."""
        fields = {
            "step_count": self._step_count,
            "committed_count": self._committed_count,
            "restart_steps": self._get_value("breaks"),
            "state_count": self._state_count,
        }
        if self._class_name == "Randomized":
            fields["first_phase_length"] = self._get_value("_first")
        if not self._step_count:
            return fields
        if self._class_name == "Exact":
            return fields | self._get_exact_fields()
        fields["score_total"] = self._get_value("_total")
        fields["score_compensation"] = self._get_value("_error")
        if self._class_name == "Beaming":
            return fields | self._get_beam_fields()
        return fields | self._get_fixed_lag_fields()

    def _get_pending_rows(self, first_step: int, stop_step: int | None = None) -> slice:
        """Return the rows of the pending steps in a buffer that begins at ``first_step``."""
        stop_step = self._step_count if stop_step is None else min(stop_step, self._step_count)
        start = max(self._committed_count - int(first_step), 0)
        return slice(start, max(int(stop_step) - int(first_step), start))

    def _get_beam_fields(self) -> _Fields:
        slot_count = self._get_value("_count")
        states = self._get_value("_states")
        rows = self._get_pending_rows(self._get_value("_base"))
        max_state_count = self._state_count if self._has_fixed_states else MAX_CANDIDATES
        return {
            "unconstrained_scores": None,
            "slot_states": states[rows.stop - 1, :slot_count],
            "slot_scores": self._get_value("_scores")[:slot_count],
            "pending_slot_states": _zero_invalid_indices(states[rows], max_state_count),
            "backpointers": _zero_invalid_indices(self._get_value("_back")[rows], states.shape[1]),
        }

    def _get_fixed_lag_fields(self) -> _Fields:
        table, traceback, first_step, transitions = self._attributes["_held"]
        rows = self._get_pending_rows(self._convert(first_step))
        emission_scores = self._convert(table)[:, : self._state_count]
        initial_scores = self._get_scores("_opening")
        unconstrained_scores = self._get_scores("_free")
        if unconstrained_scores is None:  # Every transition is allowed.
            unconstrained_scores = emission_scores[rows.stop - 1]
            if self._step_count == 1:
                unconstrained_scores = unconstrained_scores + initial_scores
        last_state = self._get_value("_state")
        fields = {
            "unconstrained_scores": unconstrained_scores,
            "last_state": None if last_state == _NO_STATE else last_state,
            "initial_scores": initial_scores,
            "emission_scores": emission_scores[rows],
            "transitions": self._convert_transitions(transitions, rows),
        }
        if self._class_name == "Steering":
            backpointers = self._convert(traceback.arguments[0])[rows, : self._state_count]
            fields["backpointers"] = _zero_invalid_indices(backpointers, self._state_count)
        return fields

    def _get_exact_fields(self) -> _Fields:
        emission_chunks = [np.empty((0, self._state_count))]
        transition_chunks = []
        for emission_scores, transitions in self._iterate_replay_chunks():
            emission_chunks.append(emission_scores)
            if transitions is not None:
                transition_chunks.append(transitions)
        all_transitions = {
            name: np.concatenate([chunk[name] for chunk in transition_chunks])
            for name in (transition_chunks[0] if transition_chunks else ())
        }
        *_, total, compensation = self._get_value("_front")
        return {
            "score_total": total,
            "score_compensation": compensation,
            "unconstrained_scores": self._get_scores("_free"),
            "forward_scores": self._get_scores("_front"),
            "backpointers": self._get_exact_backpointers(),
            "emission_scores": np.concatenate(emission_chunks),
            "transitions": all_transitions or None,
        }

    def _get_exact_backpointers(self) -> IntArray:
        buffer = self._attributes["_backlog"].attributes
        entries = [entry[:3] for entry in _list_spilled_entries(buffer["_shelf"])]
        entries.append((buffer["base"], buffer["end"], buffer["tail"]))
        chunks = []
        for first_step, stop_step, backpointers in self._convert(entries):
            rows = self._get_pending_rows(first_step, stop_step)
            chunks.append(_fit_columns(backpointers[rows, :, 0], self._state_count, 0))
        return _zero_invalid_indices(np.concatenate(chunks), self._state_count)

    def _iterate_replay_chunks(self) -> Iterator[tuple[Any, _Fields | None]]:
        """Yield the emission scores and the transitions of consecutive pending steps."""
        buffer = self._attributes["_history"].attributes
        queues = [entry[2] for entry in _list_spilled_entries(buffer["_shelf"])]
        # A dynamic network did not store its table, which is 0: its transitions score the evidence.
        model_attributes = self._attributes["_model"].attributes
        shared_table = model_attributes.get("shared_table", np.zeros((1, self._state_count)))
        for queue in (*queues, buffer["_recent"]):
            for first_step, stop_step, transitions, columns, table, row_indices in queue.items:
                rows = self._get_pending_rows(self._convert(first_step), self._convert(stop_step))
                if rows.stop == rows.start:
                    continue
                scores = self._convert(shared_table if table is None else table)[
                    self._convert(row_indices)[rows, None],
                    self._convert(columns)[: self._state_count],
                ]
                yield (
                    _fit_columns(scores, self._state_count, -np.inf),
                    self._convert_transitions(transitions, rows),
                )

    def _convert_transitions(self, layout: Record | None, rows: slice) -> _Fields | None:
        """Convert some rows of per-step transitions in any layout."""
        if layout is None or rows.stop == rows.start:
            return None
        match layout.class_name:
            case "Outgoing":
                edges = _list_csr_edges(*self._convert(layout.arguments))
            case "Slices":
                edges = _list_sliced_edges(*self._convert(layout.arguments))
            case "Stack":
                edges = _list_dense_edges(*self._convert(layout.arguments))
            case "Staged":
                return {"evidence": self._convert(layout.arguments[1])[rows]}
            case _:  # The replay buffer holds a dynamic network's evidence as a bare array.
                return {"evidence": self._convert(layout)[rows]}
        return _select_edges(edges, rows.start, rows.stop)
