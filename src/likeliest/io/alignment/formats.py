"""The output formats of forced alignment: CSV, CTM, WebVTT and Praat TextGrid."""

import csv
import html
import io
from collections.abc import Callable
from typing import Literal, NamedTuple

lazy from likeliest.io.writers import escape_spreadsheet_text

type Level = Literal["token", "word", "line"]
LEVELS: tuple[Level, ...] = ("token", "word", "line")


class Interval(NamedTuple):
    """A token, a word or a line, with its half-open range of frames and its mean probability."""

    text: str
    start: int
    stop: int
    probability: float


class Annotation(NamedTuple):
    """The aligned text of one recording.

    Attributes:
        recording: The recording's identifier.
        frame_count: The length of the recording.
        frame_duration: The seconds from the start of one frame to the start of the next.
        tiers: The intervals of each level, in time order. Only a TextGrid has several tiers.
    """

    recording: str
    frame_count: int
    frame_duration: float
    tiers: dict[Level, list[Interval]]

    def format_seconds(self, frame_count: int) -> str:
        """Return the duration of some frames in decimal, rounded to a microsecond."""
        return f"{frame_count * self.frame_duration:.6f}".rstrip("0").removesuffix(".")


def format_csv(annotation: Annotation) -> str:
    """Return a table with the text, the times in seconds, the frames and the probability."""
    [(level, intervals)] = annotation.tiers.items()
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow([level, "start", "end", "start_frame", "stop_frame", "probability"])
    for text, start, stop, probability in intervals:
        times = map(annotation.format_seconds, (start, stop))
        writer.writerow([escape_spreadsheet_text(text), *times, start, stop, f"{probability:.4f}"])
    return buffer.getvalue()


def format_ctm(annotation: Annotation) -> str:
    """Return NIST's time-marked lines: recording, channel, start, duration, text, confidence."""
    [intervals] = annotation.tiers.values()
    recording = "_".join(annotation.recording.split())
    return "".join(
        f"{recording} 1 {annotation.format_seconds(start)} "
        f"{annotation.format_seconds(stop - start)} {text} {probability:.4f}\n"
        for text, start, stop, probability in intervals
    )


def _format_timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def format_webvtt(annotation: Annotation) -> str:
    """Return one subtitle cue for each interval. Markup in the text is escaped."""
    [intervals] = annotation.tiers.values()
    blocks = ["WEBVTT\n"]
    for text, start, stop, _ in intervals:
        times = (_format_timestamp(frame * annotation.frame_duration) for frame in (start, stop))
        blocks.append(f"{' --> '.join(times)}\n{html.escape(text, quote=False)}\n")
    return "\n".join(blocks)


def _fill_gaps(intervals: list[Interval], frame_count: int) -> list[Interval]:
    """Add empty intervals, so that the result covers every frame."""
    filled = []
    frame = 0
    for interval in intervals:
        filled += [Interval("", frame, interval.start, 0.0), interval]
        frame = interval.stop
    filled.append(Interval("", frame, frame_count, 0.0))
    return [interval for interval in filled if interval.start < interval.stop]


def format_textgrid(annotation: Annotation) -> str:
    """Return Praat's long text format, with an interval tier for each level."""
    duration = annotation.format_seconds(annotation.frame_count)
    lines = [
        'File type = "ooTextFile"',
        'Object class = "TextGrid"',
        "",
        "xmin = 0",
        f"xmax = {duration}",
        "tiers? <exists>",
        f"size = {len(annotation.tiers)}",
        "item []:",
    ]
    for tier_number, (level, intervals) in enumerate(annotation.tiers.items(), 1):
        filled = _fill_gaps(intervals, annotation.frame_count)
        lines += [
            f"    item [{tier_number}]:",
            '        class = "IntervalTier"',
            f'        name = "{level}s"',
            "        xmin = 0",
            f"        xmax = {duration}",
            f"        intervals: size = {len(filled)}",
        ]
        for number, (text, start, stop, _) in enumerate(filled, 1):
            lines += [
                f"        intervals [{number}]:",
                f"            xmin = {annotation.format_seconds(start)}",
                f"            xmax = {annotation.format_seconds(stop)}",
                f'            text = "{text.replace('"', '""')}"',
            ]
    return "\n".join(lines) + "\n"


# Each key is also the format's file suffix, in lowercase.
FORMATTERS: dict[str, Callable[[Annotation], str]] = {
    "csv": format_csv,
    "ctm": format_ctm,
    "vtt": format_webvtt,
    "textgrid": format_textgrid,
}
