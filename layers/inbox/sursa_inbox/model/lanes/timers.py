"""A lane's list of its waiting timers. The rows of the events that set them are the record, and this the index."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Self

from sursa_inbox.model.events.order import OrderKey
from sursa_inbox.model.events.stored_event import StoredEvent, TimerState, run_id, split_run_id

MOST_LISTED = 20  # every write of a lane is charged by its size
LONGEST_CATCH_UP = timedelta(minutes=30)


class Hold(StrEnum):
    """Why a timer that is due does not run."""

    CATCHING_UP = "catching-up"  # it was overdue when it was set, so its canceller may still be on its way
    ENDPOINT_PAUSED = "endpoint-paused"
    NOT_DEPLOYED = "not-deployed"


@dataclass(frozen=True)
class Timer:
    name: str
    type: str  # of its event
    event: OrderKey
    due: datetime
    catch_up_until: datetime | None = None
    hold: Hold | None = None
    held_until: datetime | None = None  # when the hold is looked at again

    @classmethod
    def of(cls, event: StoredEvent, name: str, state: TimerState) -> Self:
        catch_up_until = state.set_at + LONGEST_CATCH_UP if state.due <= state.set_at else None
        return cls(name, event.type, event.order_key, state.due, catch_up_until)

    @classmethod
    def of_run(cls, run: StoredEvent, consumer: str) -> Self | None:
        name = split_run_id(run.id)[1]
        return cls.of(run.origin, name, run.timers[consumer, name]) if run.origin and name else None

    @property
    def id(self) -> str:
        return run_id(self.event.id, self.name)

    @property
    def next_at(self) -> datetime:
        return self.held_until or self.due


@dataclass(frozen=True)
class Timers:
    listed: tuple[Timer, ...] = ()  # by `next_at`
    rest_from: datetime | None = None  # there are more, of which none needs a look before this
    overflows: int = 0  # counts those that did not fit, so that whoever lists the rest notices a newcomer
    batch_wait: float = 0  # the consumer's, which must not hold a timer back

    def __bool__(self) -> bool:
        return bool(self.listed or self.rest_from)

    @property
    def next_at(self) -> datetime | None:
        return min(
            filter(None, (self.listed[0].next_at if self.listed else None, self.rest_from)), default=None
        )

    @property
    def stranded_since(self) -> datetime | None:
        return min((each.due for each in self.listed if each.hold is Hold.NOT_DEPLOYED), default=None)

    def get(self, timer_id: str) -> Timer | None:
        return next((each for each in self.listed if each.id == timer_id), None)

    def with_timers(self, timers: Iterable[Timer]) -> Self:
        """They take the place of any with their ids."""
        by_id = {each.id: each for each in (*self.listed, *timers)}
        ordered = sorted(by_id.values(), key=lambda each: (each.next_at, each.id))
        listed, rest = tuple(ordered[:MOST_LISTED]), ordered[MOST_LISTED:]
        if not rest:
            return replace(self, listed=listed)
        rest_from = min(rest[0].next_at, self.rest_from or rest[0].next_at)
        return replace(self, listed=listed, rest_from=rest_from, overflows=self.overflows + 1)

    def without(self, timer_ids: Collection[str]) -> Self:
        left = replace(self, listed=tuple(each for each in self.listed if each.id not in timer_ids))
        return left or type(self)()


def waiting_timers(event: StoredEvent, consumer: str) -> list[Timer]:
    states = event.timers_of(consumer).items()
    return [Timer.of(event, name, state) for name, state in states if state.result is None]
