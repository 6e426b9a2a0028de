"""One consumer's step at one event: decide, and carry out a decision that needs no call.

The lane must have been read before the event. Every write is conditional on the lane, so of two processors
that reach the same decision, one gives up.
"""

from dataclasses import dataclass
from datetime import datetime

from sursa_inbox import clock
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.stored_event import Outcome, Result, StoredEvent
from sursa_inbox.model.lanes.attempts import Block
from sursa_inbox.model.lanes.decision import Circumstances, Finish, Run, Wait, decide
from sursa_inbox.model.lanes.lane import Lane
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
    listed: Lane | None = None  # as it was when those were listed

    def take(self) -> Stepped | Run:
        match decide(self.event, self.lane, self.spec, self.given):
            case Run() as run:
                return run
            case Finish(result, on_lane):
                return Stepped(self.lane, result) if on_lane else self._finish(result)
            case Wait(None):
                return Stepped(self.lane)
            case Wait(Block() as block):
                return Stepped(self._block(block))
        raise AssertionError

    def _block(self, block: Block) -> Lane:
        """With a debounce, an event that was not listed may supersede this one."""
        blocked, listed = self._at_event.blocked(self.event, block, clock.now()), self.listed
        if not (self.spec.debounces and listed):
            return self._change_as_decided(blocked)
        is_as_listed = listed.backlog_end == self.lane.backlog_end
        return self.lanes.change(
            self.lane, lambda found: blocked if is_as_listed and found == self.lane else found
        )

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
        event, lane, ending = self.event, self.lane, self.given.ending
        passed = self._at_event
        if ending and result.outcome is Outcome.SUPERSEDED and not self.spec.mirrors:
            passed = passed.superseded(event, ending.by)
        if lane.must_record(event) or passed.position != lane.position:
            lane = self._change_as_decided(passed.passed(event.id).finish(event, result))
            if not lane.result_of(event):
                return Stepped(lane)
        outcomes.log_result(event, self.spec.label, result)
        return Stepped(lane, result)
