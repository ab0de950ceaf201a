"""Parsers that turn the fields of a time column into comparable values."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from typing import Any, NamedTuple

from likeliest.io.tables.field_parsers import parse_number

# Formats for strptime, after each run of punctuation in a date is replaced by one space.
_DATE_FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%Y %m", "%m %Y"),
    *("%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y"),
    "",  # only a time of day
)
_DATE_PUNCTUATION = re.compile(r"[-/.,\s]+")
_TIME_OF_DAY = re.compile(
    r"(?:^|[\sT])(\d+):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([AP])M)?\s*(?:Z|UTC|GMT)?$",
    re.IGNORECASE,
)
_QUARTER = re.compile(r"(\d{4})[- ]?Q([1-4])|Q([1-4])[- ]?(\d{4})", re.IGNORECASE)
_MAX_CACHED_DATES = 2**12


class TimeFormat(NamedTuple):
    """One way to interpret a time column.

    Attributes:
        parse: Maps a field to a number or a datetime, and raises ``ValueError`` if it cannot.
        is_numeric: Whether the fields are plain numbers.
    """

    parse: Callable[[str], Any]
    is_numeric: bool = False


def make_time_formats(decimal_mark: str | None) -> list[TimeFormat]:
    """Return every supported format. Several may fit one field, such as ``01/02/2024``."""
    return [
        *(TimeFormat(partial(_parse_numeric_time, mark), True) for mark in decimal_mark or ".,"),
        TimeFormat(_parse_iso_time),
        TimeFormat(_parse_quarter),
        *(TimeFormat(partial(_parse_local_time, date_format)) for date_format in _DATE_FORMATS),
    ]


def _parse_numeric_time(decimal_mark: str, field: str) -> float:
    if field.isdecimal():
        return int(field)  # A float would round nanosecond timestamps.
    number = parse_number(field, decimal_mark)
    if number is None or math.isnan(number):
        raise ValueError(field)
    return number


def _parse_iso_time(field: str) -> datetime:
    time = datetime.fromisoformat(field.strip())
    return time if time.tzinfo is None else time.astimezone(UTC).replace(tzinfo=None)


def _parse_quarter(field: str) -> int:
    if not (match := _QUARTER.fullmatch(field.strip())):
        raise ValueError(field)
    return 4 * int(match[1] or match[4]) + int(match[2] or match[3])


def _parse_local_time(date_format: str, field: str) -> datetime:
    field = field.strip()
    if not (match := _TIME_OF_DAY.search(field)):
        if not date_format:
            raise ValueError(field)
        return _parse_date(date_format, field)
    hour = int(match[1])
    if match[4]:
        hour = hour % 12 + (12 if match[4].upper() == "P" else 0)
    seconds = 3600 * hour + 60 * int(match[2]) + float((match[3] or "0").replace(",", "."))
    return _parse_date(date_format, field[: match.start()]) + timedelta(0, seconds)


@lru_cache(_MAX_CACHED_DATES)
def _parse_date(date_format: str, text: str) -> datetime:
    return datetime.strptime(_DATE_PUNCTUATION.sub(" ", text).strip(), date_format)
