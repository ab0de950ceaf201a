"""The results of forced alignment: one alignment, its spans, and the alignments of a batch."""

import operator
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, overload

import numpy as np

from likeliest.alignment.search import SearchResult
from likeliest.alignment.validation import Transcripts, convert_lengths
from likeliest.array_types import FloatArray, IntArray


class TokenSpan(NamedTuple):
    """The frames of one target.

    Attributes:
        token: The token index, or ``WILDCARD``.
        start: The first frame.
        stop: The frame after the last.
        probability: The token's mean probability over those frames.
    """

    token: int
    start: int
    stop: int
    probability: float


class WordSpan(NamedTuple):
    """The frames of one word, from its first target to its last.

    Attributes:
        tokens: The word's token indices.
        start: The first frame.
        stop: The frame after the last.
        probability: The mean probability over the frames of the word's tokens, without blanks.
    """

    tokens: tuple[int, ...]
    start: int
    stop: int
    probability: float


class Alignment:
    """The most probable assignment of a transcript's tokens to the frames of one utterance.

    Attributes:
        score: The natural logarithm of the alignment's probability; the sum of ``frame_scores``.
        frame_scores: ``(frames,)``: the log-probability of each frame's token.
        states: ``(frames,)`` indices into the transcript interleaved with blanks: ``2 * k + 1`` is
            target ``k``, and ``2 * k`` is the blank before it.
        targets: The transcript's token indices.
        blank: The index of the blank token.
    """

    def __init__(
        self,
        states: IntArray,
        frame_scores: FloatArray,
        score: float,
        targets: IntArray,
        blank: int,
    ) -> None:
        self.states = states
        self.frame_scores = frame_scores
        self.score = score
        self.targets = targets
        self.blank = blank

    @cached_property
    def tokens(self) -> IntArray:
        """``(frames,)`` int32: the token at each frame, which is a target or the blank."""
        state_tokens = np.empty(2 * len(self.targets) + 1, np.int32)
        state_tokens[::2] = self.blank
        state_tokens[1::2] = self.targets
        return state_tokens.take(self.states)

    @cached_property
    def spans(self) -> list[TokenSpan]:
        """A ``(token, start, stop, probability)`` tuple for each target, in order."""
        state_count = 2 * len(self.targets) + 1
        frame_counts = np.bincount(self.states, minlength=state_count)
        with np.errstate(over="ignore"):
            sums = np.bincount(self.states, np.exp(self.frame_scores), state_count)
        stops = frame_counts.cumsum()
        columns = (self.targets, stops[:-1:2], stops[1::2], sums[1::2] / frame_counts[1::2])
        return list(map(TokenSpan, *(column.tolist() for column in columns), strict=True))

    def get_word_spans(
        self, separator: int | None = None, *, lengths: Any = None
    ) -> list[WordSpan]:
        """Merge the spans of the targets into words. Pass either ``separator`` or ``lengths``.

        Args:
            separator: The token between words. It belongs to no word.
            lengths: The number of targets in each word, for a vocabulary without a separator.
        """
        if (separator is None) == (lengths is None):
            raise TypeError("get_word_spans takes exactly one of separator and lengths")
        if separator is None:
            word_lengths = convert_lengths(lengths, "lengths").astype(np.int64)
            if word_lengths.sum() != len(self.targets) or not word_lengths.all():
                raise ValueError(
                    f"lengths must be positive and sum to the {len(self.targets):,} targets, but "
                    f"its sum is {word_lengths.sum():,} and it has "
                    f"{np.count_nonzero(word_lengths == 0):,} zeros"
                )
            stops = word_lengths.cumsum()
            starts = stops - word_lengths
        else:
            if not hasattr(separator, "__index__"):
                raise TypeError(f"separator must be an integer token index, not {separator!r}")
            separator_indices = np.flatnonzero(self.targets == operator.index(separator))
            starts = np.append(0, separator_indices + 1)
            stops = np.append(separator_indices, len(self.targets))
        return [
            merge_spans(self.spans[start:stop])
            for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)
            if start < stop
        ]

    def __len__(self) -> int:
        return len(self.states)

    def __repr__(self) -> str:
        return (
            f"<alignment of {len(self.targets):,} targets to {len(self):,} frames, "
            f"score {self.score:.6g}>"
        )


def merge_spans(spans: Sequence[TokenSpan]) -> WordSpan:
    """Merge the spans of one or more consecutive targets."""
    frame_count = sum(span.stop - span.start for span in spans)
    probability_sum = sum(span.probability * (span.stop - span.start) for span in spans)
    tokens = tuple(span.token for span in spans)
    return WordSpan(tokens, spans[0].start, spans[-1].stop, probability_sum / frame_count)


class Alignments(Sequence[Alignment]):
    """The alignments of a batch, in the order of its utterances.

    Attributes:
        scores: ``(utterances,)``, the score of each alignment.
    """

    def __init__(self, transcripts: Transcripts, result: SearchResult) -> None:
        self._transcripts = transcripts
        self._result = result
        self.scores = result.scores

    def __len__(self) -> int:
        return len(self.scores)

    @overload
    def __getitem__(self, index: int) -> Alignment: ...

    @overload
    def __getitem__(self, index: slice) -> list[Alignment]: ...

    def __getitem__(self, index: int | slice) -> Alignment | list[Alignment]:
        selected = range(len(self))[index]
        if isinstance(selected, range):
            return [self[utterance] for utterance in selected]
        offsets = self._transcripts.frame_offsets
        frames = slice(offsets[selected], offsets[selected + 1])
        return Alignment(
            self._result.states[frames],
            self._result.frame_scores[frames],
            float(self.scores[selected]),
            self._transcripts.get_targets(selected),
            self._transcripts.blank,
        )

    def padded(self, frames: int | None = None, fill: int = -1) -> IntArray:
        """Return the token at each frame, as an ``(utterances, frames)`` int32 array.

        Args:
            frames: The length of each row. The default is that of the longest utterance.
            fill: The value after the end of each utterance.
        """
        max_length = int(np.diff(self._transcripts.frame_offsets).max(initial=0))
        if frames is not None and frames < max_length:
            raise ValueError(
                f"frames must be at least the longest utterance's {max_length}, not {frames}"
            )
        table = np.full((len(self), frames or max_length), fill, np.int32)
        for row, alignment in zip(table, self, strict=True):
            row[: len(alignment)] = alignment.tokens
        return table

    def __repr__(self) -> str:
        return f"<{len(self)} alignments>"
