"""Decoding of observations as they arrive."""

import copy
import operator
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from likeliest.array_types import IntArray
from likeliest.decoding import options
from likeliest.decoding.methods import Method
from likeliest.decoding.options import DEFAULT_MEMORY_LIMIT, OnImpossible
from likeliest.decoding.output_buffer import NO_STATES
from likeliest.decoding.resumable import Resumable
from likeliest.decoding.state_reader import StateReader
from likeliest.errors import ObservationError
from likeliest.models.base import Model
from likeliest.models.candidates import MAX_CANDIDATES
from likeliest.models.score_source import ScoreSource
from likeliest.observations.frames import is_frame
from likeliest.observations.schema import Values

STATE_VERSION = 1


class Stream(Resumable):
    """Decodes a sequence of any length as it arrives.

    Without a latency, a state is returned as soon as all surviving paths pass through it (Šrámek,
    Brejová and Vinař, 2007). With one, it is returned by its deadline. A returned state is never
    revised, and the states equal those of ``decode`` for any division into chunks. A call that
    raises leaves the stream unchanged. A stream can be pickled, copied and resumed.

    Args:
        model: A model of sequences, such as an ``HMM``.
        threads: The maximum number of threads for a large push. None uses every core.
        latency: The state of step i is returned no later than observation ``i + latency``.
        method: A method such as ``PeekSearch(20)`` or ``Beam(8)`` or, with ``latency``, its name.
        on_impossible: ``"restart"`` begins a new path at a step that no path reaches, and lists the
            step in ``breaks``. ``"error"`` raises.
        memory_limit: The bytes of pending steps to keep in memory. The rest go to temporary files.

    Attributes:
        model: The model.
        peak_pending: The maximum of ``pending`` over all pushes.

    Example:
        >>> hmm = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], lk.Gaussian([0, 5], [1, 1]))
        >>> stream = lk.Stream(hmm)
        >>> stream.push([0.1, 0.3, 2.6]).tolist(), stream.pending
        ([0, 0], 1)
        >>> stream.push([5.2]).tolist(), stream.finish().tolist()
        ([], [1, 1])
    """

    # With these in slots, ``vars(stream)`` holds only attributes that a user or subclass has added.
    __slots__ = (
        "__dict__",
        "__weakref__",
        "_context",
        "_decoder",
        "_is_finished",
        "_mapper",
        "_options",
        "_threads",
        "_unreturned_states",
        "model",
        "peak_pending",
    )

    def __init__(
        self,
        model: Model,
        threads: int | None = None,
        *,
        latency: int | None = None,
        method: Method | str | None = None,
        on_impossible: OnImpossible = "error",
        memory_limit: int = DEFAULT_MEMORY_LIMIT,
    ) -> None:
        self._options = options.make_decoder_options(
            model, threads, on_impossible, memory_limit, latency, method
        )
        self.model = model
        self.peak_pending = 0
        self._threads = None if threads is None else operator.index(threads)
        self._decoder = options.make_decoder(model, self._options, commits=True)
        self._mapper = model.make_state_mapper()
        self._context: Any = None
        self._is_finished = False
        # States that ``commit`` determined beyond the requested count. The next call returns them.
        self._unreturned_states: IntArray = NO_STATES

    @property
    def steps(self) -> int:
        """The number of observations consumed."""
        return self._decoder.step_count

    @property
    def pending(self) -> int:
        """The number of steps whose states have not been returned."""
        decoder = self._decoder
        return decoder.step_count - decoder.committed_count + len(self._unreturned_states)

    @property
    def score(self) -> float:
        """The score of the returned and provisional states; after ``finish``, with end weights."""
        return self._decoder.score

    @property
    def breaks(self) -> list[int]:
        """The steps at which ``on_impossible="restart"`` began a new path. Do not modify it."""
        return self._decoder.restart_steps

    def push(
        self, chunk: Any, *, covariates: Any = None, allowed: Any = None, forbidden: Any = None
    ) -> NDArray[Any]:
        """Consume observations, and return the states that they commit.

        If the call raises, no observation of the chunk is consumed. An error's ``step`` counts from
        the start of the stream, and the observations before it can be pushed again.

        Args:
            chunk: A sequence of observations, in any container that ``decode`` accepts.
            covariates: As in ``decode``, with a row for each observation of the chunk.
            allowed: As in ``decode``, with steps counted within the chunk.
            forbidden: As in ``decode``, with steps counted within the chunk.

        Raises:
            ObservationError: The model cannot score an observation.
            ImpossibleError: No path explains the observations.
            DeadEndError: A path exists, but none continues from the states already returned.
        """
        try:
            values = self.model.convert_sequence(chunk, covariates)
        except ObservationError as error:
            raise error.relocate(self.steps) from None
        return self._push_values(values, allowed, forbidden)

    def _push_values(self, values: Values, allowed: Any, forbidden: Any) -> NDArray[Any]:
        if self._is_finished:
            raise ValueError("cannot push to a finished stream; construct a new Stream")
        model = self.model
        decoder = self._decoder
        source = ScoreSource(model, values, decoder.step_count, self._context)
        if allowed is not None or forbidden is not None:
            source.set_constraints(allowed, forbidden)
        states = decoder.push(source)
        if self._unreturned_states is not NO_STATES:
            states = np.concatenate([self._unreturned_states, states])
            self._unreturned_states = NO_STATES
        if model.context_length and source.step_count:
            self._context = model.update_context(values, self._context)
        pending_count = decoder.step_count - decoder.committed_count
        if pending_count > self.peak_pending:
            self.peak_pending = pending_count
        if self._mapper is None:
            return states
        self._mapper.record_observations(values)
        return self._mapper.map_states(states, final=True)

    def _map_states(self, states: IntArray, *, final: bool) -> NDArray[Any]:
        return states if self._mapper is None else self._mapper.map_states(states, final=final)

    def provisional(self) -> NDArray[Any]:
        """Return the pending states of the best path so far. Later observations may change them."""
        states = np.concatenate([self._unreturned_states, self._decoder.get_provisional_states()])
        return self._map_states(states, final=False)

    def commit(self, count: int | None = None) -> NDArray[Any]:
        """Return the oldest ``count`` states of ``provisional``, or all, and make them final.

        The stream continues with the best path through them.
        """
        count = self.pending if count is None else operator.index(count)
        if count < 0:
            raise ValueError(f"count must be None or at least 0, not {count}")
        states = self._unreturned_states
        if count > len(states):
            states = np.concatenate([states, self._decoder.commit(count - len(states))])
        self._unreturned_states = states[count:]
        return self._map_states(states[:count].copy(), final=True)

    def finish(self) -> NDArray[Any]:
        """End the sequence, apply the model's end weights, and return the remaining states.

        Raises:
            ImpossibleError: The end weights rule out every path. The stream can still be pushed to.
            DeadEndError: They rule out every path from the states already returned.
        """
        states = NO_STATES if self._is_finished else self._decoder.finish()
        if len(self._unreturned_states):
            states = np.concatenate([self._unreturned_states, states])
        self._unreturned_states = NO_STATES
        self._is_finished = True
        return self._map_states(states, final=True)

    def follow(self, chunks: Iterable[Any]) -> Iterator[NDArray[Any]]:
        """Push each chunk and then finish, yielding each non-empty array of committed states."""
        if is_frame(chunks) or isinstance(chunks, str | bytes | Mapping):
            raise TypeError(
                f"chunks must be an iterable of sequences, not {type(chunks).__name__}; "
                "use follow([chunk]) for one chunk, or states(observations)"
            )
        return self._iterate_commits(map(self.push, chunks))

    def states(self, observations: Iterable[Any]) -> Iterator[Any]:
        """Push the observations one at a time and then finish, yielding single states.

        ``observations`` is an iterator, which is read lazily, or a container that ``push`` accepts.
        """
        for states in self._iterate_commits(self._push_singly(observations)):
            yield from states.tolist()

    def _push_singly(self, observations: Iterable[Any]) -> Iterator[NDArray[Any]]:
        is_container = isinstance(observations, Sized) or is_frame(observations)
        if isinstance(observations, Iterator) or not is_container:
            for observation in observations:
                yield self.push([observation])
            return
        # Iterating a container can lose its meaning: a data frame yields its column names.
        try:
            values = self.model.convert_observations(observations)
        except ObservationError as error:
            raise error.relocate(self.steps) from None
        for index in range(len(values)):
            yield self._push_values(values[index : index + 1], None, None)

    def _iterate_commits(self, push_results: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        for states in push_results:
            if len(states):
                yield states
        if len(states := self.finish()):
            yield states

    def get_state(self) -> dict[str, Any]:
        """Return the logical state, from which ``from_state`` resumes with identical results.

        Apart from the model, the method and a lattice's candidates, the state holds only dicts,
        lists, numbers, strings, None and NumPy arrays. It shares no mutable object with the stream,
        and it has all pending steps in memory, including any that were in a temporary file.

        Version 1 has these fields:

        * ``version``, ``model``, and ``method``, which is None for exact decoding.
        * ``options``: the constructor's ``threads``, ``on_impossible`` and ``memory_limit``.
        * ``peak_pending`` and ``is_finished``.
        * ``unreturned_states``: states that ``commit`` determined but has not returned.
        * ``context``: what the model needs of earlier observations, or None.
        * ``state_mapper``: what maps the unreturned internal states to the model's, or None.
        * ``decoder``: the fields below.

        States in ``decoder`` are internal ones: histories at a higher order, joint interface states
        of a dynamic network, and candidate indices of a lattice. S is ``state_count``, and P is
        ``step_count - committed_count``. A score is -inf for a state that is ruled out.

        * ``step_count``, ``committed_count`` and ``restart_steps``.
        * ``state_count``. For a lattice, it is at least the number of candidates at the last
          committed step and at each pending step; under ``Beam``, at the last step.
        * ``score_total`` and ``score_compensation``: the score is their sum. Under a latency it
          covers only the committed steps.
        * ``unconstrained_scores`` ``(S,)``: finite for the states that would be reachable if none
          had been committed. For ``Steered`` these are the forward scores. They may be None without
          a latency, if the commits rule out no state.
        * ``emission_scores`` ``(P, S)``, with constraints applied, except under ``Beam``.
        * ``transitions`` into the pending steps, except under ``Beam``. It is None if P is 0 or the
          transitions are constant. For a dynamic network it has ``evidence`` ``(P, variables)``,
          with -1 where unobserved. Otherwise it has ``edge_counts`` ``(P,)`` and, for all allowed
          transitions in step order, ``sources``, ``targets`` and ``weights``.
        * ``backpointers`` ``(P, S)``, for exact decoding and ``Steered``: the best predecessor of
          each state at each pending step, and any index below S for an unreachable state.
        * ``forward_scores`` ``(S,)``, for exact decoding: each survivor's score, less the maximum.
        * ``last_state``, under a latency: the current path's last committed state. If it is None,
          ``initial_scores`` ``(S,)`` scores the first pending state.
        * ``first_phase_length``, for ``RandomizedPeekSearch``.
        * For ``Beam``, with K the smaller of ``k`` and the number of states that the model can
          have: ``slot_states`` and ``slot_scores``, up to K of each for the last step, best first;
          and ``pending_slot_states`` and ``backpointers``, both ``(P, K)``, with the state and the
          parent slot of each slot, or any valid index for an unused slot.

        Example:
            >>> hmm = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], lk.Gaussian([0, 5], [1, 1]))
            >>> stream = lk.Stream(hmm)
            >>> stream.push([0.1, 0.3, 2.6]).tolist()
            [0, 0]
            >>> lk.Stream.from_state(stream.get_state()).push([5.2, 4.9]).tolist()
            [1, 1]
        """
        return {
            "version": STATE_VERSION,
            "model": self.model,
            "method": self._options.method,
            "options": {
                "threads": self._threads,
                "on_impossible": "restart" if self._options.restarts else "error",
                "memory_limit": self._options.memory_limit,
            },
            "peak_pending": self.peak_pending,
            "is_finished": self._is_finished,
            "unreturned_states": self._unreturned_states.copy(),
            "context": copy.deepcopy(self._context),
            "state_mapper": None if self._mapper is None else self._mapper.get_state(),
            "decoder": self._decoder.get_state(),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Construct a stream from a result of ``get_state``, which is not modified.

        Raises:
            ValueError: A field is missing or invalid, or the state is from a later release.
        """
        stream = cls.__new__(cls)
        stream._set_state(StateReader(state))
        return stream

    def _set_state(self, state: StateReader) -> None:
        version = state.get_integer("version", 1)
        if version > STATE_VERSION:
            raise ValueError(
                f"the stream has state version {version}, but this release of likeliest reads "
                f"versions up to {STATE_VERSION}; upgrade likeliest"
            )
        stored_options = state.get_section("options")
        Stream.__init__(
            self,
            state.get_value("model"),
            stored_options.get_value("threads"),
            method=state.get_value("method"),
            on_impossible=stored_options.get_value("on_impossible"),
            memory_limit=stored_options.get_value("memory_limit"),
        )
        self._decoder.set_state(state.get_section("decoder"))
        self.peak_pending = state.get_integer("peak_pending")
        self._is_finished = bool(state.get_value("is_finished"))
        trellis = self.model.trellis
        max_state_count = trellis.state_count if trellis.has_fixed_states else MAX_CANDIDATES
        unreturned_states = state.get_indices("unreturned_states", (None,), max_state_count)
        self._unreturned_states = unreturned_states.astype(np.int32)
        self._context = copy.deepcopy(state.get_value("context"))
        if self._mapper is not None:
            self._mapper.set_state(state.get_value("state_mapper"))

    def __repr__(self) -> str:
        return f"<Stream of {self.steps} steps, {self.pending} pending>"
