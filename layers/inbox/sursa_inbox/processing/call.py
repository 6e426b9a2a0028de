"""Watching over one call of a handler: its timeout, its reads, and the leases that it runs under."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import uuid4

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.consumers.calls import Call, Failed, ReadRequest, Reply, Runner
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.consumer_state import SLOW_FOR, ConsumerState
from sursa_inbox.model.lane import Lane
from sursa_inbox.processing.current import Lookup

LEASE = timedelta(seconds=60)
RENEW_AFTER = timedelta(seconds=15)
LEASE_MARGIN = timedelta(
    seconds=30
)  # a call stops this long before its lease ends, as AWS may be slow to fail
CHECK_EVERY = timedelta(seconds=5)

LOST_LEASE = Failed(
    "its lease could not be renewed", "It was stopped, because the table could not be reached."
)


@dataclass
class Permit:
    """Until when a consumer pass holds its own lease. Its calls stop if that is not moved on."""

    until: datetime
    handed_over: bool = False  # the next pass counts the calls that are running, and no other may start


class Claim:
    """The lease on a lane during a call, so that no other processor starts one there."""

    def __init__(self, inbox: Inbox, lane: Lane) -> None:
        self._lanes = inbox.lanes
        self._read = self.lane = lane
        self.owner = uuid4().hex[:12]

    @property
    def is_held(self) -> bool:
        return self.lane.lease_owner == self.owner

    @property
    def time_left(self) -> timedelta:
        return self.lane.lease_ends - clock.now() if self.is_held and self.lane.lease_ends else timedelta(0)

    def take(self, claimed: Lane) -> bool:
        """Write `claimed`, unless the lane has changed since it was read: then the decision is out of date."""

        def step(found: Lane) -> Lane:
            if not found.has_only_grown_since(self._read):
                return found
            return claimed.with_growth_of(found).leased(self.owner, clock.now() + LEASE)

        self.lane = self._lanes.change(self.lane, step)
        return self.is_held

    def renew(self) -> None:
        def step(found: Lane) -> Lane:
            return found.leased(self.owner, clock.now() + LEASE) if found.lease_owner == self.owner else found

        with suppress(*AWS_ERRORS):  # the caller tries again while there is time
            self.lane = self._lanes.change(self.lane, step)


@dataclass(frozen=True)
class Supervisor:
    inbox: Inbox
    claim: Claim
    lookup: Lookup
    state: ConsumerState
    quick: timedelta  # a call that takes longer marks its consumer as slow
    permit: Permit | None

    def run(self, runner: Runner, call: Call) -> Reply:
        """The caller releases the runner, which stops a handler that has not returned."""
        runner.start(call)
        ends = clock.now() + timedelta(seconds=call.timeout)
        slow_at: datetime | None = clock.now() + self.quick
        while True:
            look_at = min(ends, slow_at or ends, clock.now() + CHECK_EVERY)
            message = runner.wait(max((look_at - clock.now()).total_seconds(), 0))
            if isinstance(message, ReadRequest):
                runner.answer(self.lookup.answer(message))
            elif message is not None:
                return message
            if clock.now() >= ends:
                return _timed_out(call.timeout)
            if slow_at and clock.now() >= slow_at:
                slow_at = None
                self._note_slow(call.consumer)
            if not self._keep_leases():
                return LOST_LEASE

    def _keep_leases(self) -> bool:
        if self.permit and not self.permit.handed_over and self.permit.until - clock.now() < LEASE_MARGIN:
            return False
        if self.claim.time_left <= LEASE - RENEW_AFTER:
            self.claim.renew()
        return self.claim.time_left >= LEASE_MARGIN

    def _note_slow(self, consumer: str) -> None:
        now = clock.now()
        if (self.state.slow_until or now) < now + SLOW_FOR / 2:
            with suppress(*AWS_ERRORS):  # it is only a hint
                self.inbox.consumer_states.note_slow(consumer, now + SLOW_FOR)


def _timed_out(seconds: float) -> Failed:
    advice = "Set timeouts on its network calls, or raise the consumer's `timeout`."
    return Failed(f"stopped after {seconds:g} s", f"It was stopped after {seconds:g} s. {advice}", True)
