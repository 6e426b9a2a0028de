"""One consumer's step at one event: decide, and carry out a decision that needs no call.

The lane must have been read before the event. Every write is conditional on the lane, so of two processors
that reach the same decision, one gives up.
"""

from dataclasses import dataclass
from datetime import datetime

from sursa_inbox import clock
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.stored_event import Result, StoredEvent
from sursa_inbox.model.lanes.decision import Circumstances, Finish, Run, Wait, decide
from sursa_inbox.model.lanes.lane import Block, Lane
from sursa_inbox.processing import outcomes
from sursa_inbox.storage.lanes import Lanes


@dataclass(frozen=True)
class Stepped:
    lane: Lane
    result: Result | None = None  # None if the event still waits


@dataclass(frozen=True)
class Step:
    lanes: Lanes
    spec: Spec
    lane: Lane
    event: StoredEvent
    given: Circumstances
    oldest_waiting: datetime  # of this event and those behind it

    def take(self) -> Stepped | Run:
        match decide(self.event, self.lane, self.spec, self.given):
            case Run() as run:
                return run
            case Finish(result, on_lane):
                return Stepped(self.lane, result) if on_lane else self._finish(result)
            case Wait(None):
                return Stepped(self.lane)
            case Wait(Block() as block):
                return Stepped(
                    self._change_as_decided(self._at_event.blocked(self.event, block, clock.now()))
                )
        raise AssertionError

    @property
    def _at_event(self) -> Lane:
        return self.lane.drained_to(self.oldest_waiting, clock.now())

    def _change_as_decided(self, changed: Lane) -> Lane:
        return self.lanes.change(
            self.lane,
            lambda found: changed.with_growth_of(found) if found.has_only_grown_since(self.lane) else found,
        )

    def _finish(self, result: Result) -> Stepped:
        """Most such results follow from the lane as it is, and so need no write of their own."""
        event, lane = self.event, self.lane
        if lane.must_record(event):
            lane = self._change_as_decided(self._at_event.passed(event.id).finish(event, result))
            if not lane.result_of(event):
                return Stepped(lane)
        outcomes.log_result(event, self.spec.label, result)
        return Stepped(lane, result)
