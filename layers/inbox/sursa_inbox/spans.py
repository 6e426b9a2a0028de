"""Spans of time, as people write them."""

import re
from datetime import timedelta
from typing import SupportsFloat

Span = float | timedelta | str

UNITS = {
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 7 * 86400),
}
_PART = r"(\d{1,9}(?:\.\d+)?)\s*([a-z]+)\s*"


def text_seconds(text: str) -> float | None:
    """Of "90s", "5 min" or "1h30m". None for other text, and a ValueError for an ambiguous one."""
    if re.search(r"\d\s*M\b", text):
        raise ValueError(f"{text!r} could be minutes or months. Write 30min or 30d.")
    if not re.fullmatch(f"(?:{_PART})+", text := text.strip().lower()):
        return None
    parts = re.findall(_PART, text)
    if any(unit not in UNITS for _, unit in parts):
        return None
    return sum(float(number) * UNITS[unit] for number, unit in parts)


def read_seconds(span: object) -> float:
    """A ValueError says how to write it. The caller checks the range, which also refuses NaN."""
    if isinstance(span, timedelta):
        return span.total_seconds()
    if isinstance(span, str) and (seconds := text_seconds(span)) is not None:
        return seconds
    try:
        if isinstance(span, str | bytes | SupportsFloat) and not isinstance(span, bool):
            return float(span)
    except (ValueError, OverflowError):
        pass
    raise ValueError('Give a number of seconds, a timedelta, or text such as "30s", "5m", "2h" or "3d".')
