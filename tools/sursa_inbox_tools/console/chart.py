"""The bars of the chart of events over time."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count

HOUR = timedelta(hours=1)


@dataclass(frozen=True)
class Bar:
    start: datetime
    end: datetime
    events: int


@dataclass(frozen=True)
class Chart:
    bars: list[Bar]
    top: int  # of the axis: a round number whose half is whole

    @classmethod
    def of_hours(cls, counts: list[int], now: datetime) -> "Chart":
        first = now - len(counts) * HOUR
        bars = [Bar(first + n * HOUR, first + (n + 1) * HOUR, events) for n, events in enumerate(counts)]
        round_numbers = (step * 10**power for power in count() for step in (2, 4, 6, 8, 10))
        return cls(bars, next(top for top in round_numbers if top >= max(counts)))
