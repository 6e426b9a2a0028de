"""What a consumer declares about time: its debounced handlers and its timers."""

from dataclasses import dataclass
from datetime import timedelta

MOST_TIMERS = 10  # of one consumer. An event's row holds the state of each that it sets.


@dataclass(frozen=True)
class Debounce:
    masks: tuple[str, ...]  # of its handler
    quiet: timedelta
    max_wait: timedelta
    unless: tuple[str, ...] = ()


@dataclass(frozen=True)
class TimerRule:
    name: str
    masks: tuple[str, ...]
    wait: timedelta
    unless: tuple[str, ...] = ()
