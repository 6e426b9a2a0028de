"""Counts, times and durations, as messages state them."""

from datetime import UTC, datetime, timedelta


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def moment(when: datetime) -> str:
    return f"{when.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def span(length: timedelta) -> str:
    seconds = abs(length.total_seconds())
    for unit, size, most in (("s", 1, 120), ("min", 60, 7200), ("h", 3600, 172800)):
        if seconds < most:
            return f"{seconds // size:.0f} {unit}"
    return f"{seconds // 86400:.0f} days"


def seconds(number: float) -> str:
    if number < 1:
        return f"{number * 1000:.0f} ms"
    return f"{number:.1f} s" if number < 10 else span(timedelta(seconds=number))


def rate(interval: float) -> str:
    """From the seconds between two calls, in the smallest unit that gives a whole number, if any does."""
    for unit, seconds in (("s", 1), ("min", 60), ("h", 3600), ("day", 86400)):
        if (calls := round(seconds / interval, 6)) >= 1 and calls.is_integer():
            return f"{calls:.0f}/{unit}"
    return f"{1 / interval:.3g}/s"
