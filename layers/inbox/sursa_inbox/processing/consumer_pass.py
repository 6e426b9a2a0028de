"""The consumer pass: one consumer's due lanes across objects, which are its retries, backlogs and jobs.

One thread chooses what starts. Each lane is opened, and then advanced a call at a time, by threads of its own.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

from sursa_inbox import clock
from sursa_inbox.model.consumer_state import PROBE_EVERY, ConsumerState
from sursa_inbox.model.deployment import Deployment
from sursa_inbox.model.lane import Lane, WorkKind
from sursa_inbox.model.schedule import Schedule
from sursa_inbox.model.spec import DEFAULT_CONCURRENCY, Spec
from sursa_inbox.processing.backlog import Backlog
from sursa_inbox.processing.call import Permit
from sursa_inbox.processing.due_lanes import PRIORITY, DueLanes
from sursa_inbox.processing.invocation import Invocation
from sursa_inbox.processing.tasks import Tasks
from sursa_inbox.storage.consumer_states import state_in
from sursa_inbox.storage.lanes import PREFIX
from sursa_inbox.storage.leases import Lease
from sursa_inbox.storage.work_index import Work

LOOK_EVERY = timedelta(seconds=1)  # for wake-ups, pauses and newly due lanes
LONGEST_SLEEP = timedelta(seconds=8)  # a longer wait ends the pass, and is left to a delayed wake-up
TIME_SLICE = timedelta(seconds=5)  # then a lane with a long backlog goes to the back of the queue
SET_ASIDE = timedelta(minutes=1)  # for a lane that fails to move
MOST_STALLS = 3

ONLY_COMMANDS, ALL_KINDS = (WorkKind.COMMAND,), tuple(PRIORITY)


@dataclass
class _Open:
    """A lane that the pass has taken."""

    work: Work
    backlog: Backlog
    probe: bool
    opened_at: datetime
    advancing: bool = False
    failed: bool = False


class ConsumerPass:
    def __init__(self, invocation: Invocation, consumer: str, lease: Lease[Schedule]) -> None:
        self._invocation = invocation
        self._inbox = invocation.inbox
        self._consumer = consumer
        self._lease = lease
        self._permit = Permit(lease.value.lease_ends or clock.now())
        self._due = DueLanes(self._inbox.work_index, consumer)
        self._tasks = Tasks[_Open]()
        self._open: dict[str, _Open] = {}
        self._ready: list[_Open] = []
        self._stalls: Counter[str] = Counter()
        self._state, self._deployment = ConsumerState(), Deployment()
        self._look_at = clock.now()
        self._inherited = lease.value.still_running

    def run(self, requests: tuple[str, ...]) -> datetime | None:
        """Returns when the consumer next has something to do, if this pass knows of anything."""
        while True:
            failed = True
            with self._invocation.surviving_errors(consumer=self._consumer):
                if clock.now() >= self._look_at:
                    self._look(requests)
                    requests = ()
                if self._must_hand_over:
                    return self._hand_over()
                self._start_calls()
                self._open_lanes()
                failed = False
            now, next_at = clock.now(), self._next_time()
            if not self._tasks.running:
                if failed:
                    return now + LONGEST_SLEEP
                if next_at is None or next_at - now > LONGEST_SLEEP:
                    return next_at
            wait_until = min(self._look_at, next_at) if next_at and next_at > now else self._look_at
            while ended := self._tasks.next(wait_until):
                self._take_back(ended)
                wait_until = clock.now()

    def finish_calls(self) -> None:
        """Those that were running at a hand-over. Their lanes then go to the pass that has taken over."""
        while self._tasks.running:
            if ended := self._tasks.next(self._invocation.deadline):
                with self._invocation.surviving_errors(ended.work.partition, self._consumer):
                    self._invocation.wake_for(ended.backlog.lane, self._inbox.flags.read())

    def _hand_over(self) -> datetime | None:
        """Let go of the consumer at once, since a call that is running may take ten minutes more."""
        running = (*self._inherited, *(name for name, lane in self._open.items() if lane.advancing))
        if running != self._lease.value.still_running:
            self._lease.save(lambda found: replace(found, still_running=running))
        self._permit.handed_over = True
        return clock.now() if self._ready else self._next_time()

    # What may run

    @property
    def _spec(self) -> Spec | None:
        return self._deployment.specs.get(self._consumer)

    @property
    def _must_hand_over(self) -> bool:
        """To an invocation with newer code, or with the time for a whole call."""
        timeout = self._spec.timeout if self._spec else 0
        return self._invocation.is_outdated(self._deployment) or not self._invocation.has_time_for(timeout)

    @property
    def _is_loaded(self) -> bool:
        return (
            self._spec is not None
            and self._invocation.processes.catalog().specs.get(self._consumer) == self._spec
        )

    @property
    def _kinds(self) -> tuple[WorkKind, ...]:
        return ALL_KINDS if self._is_loaded and self._state.allows_call(clock.now()) else ONLY_COMMANDS

    def _next_time(self) -> datetime | None:
        command_at, call_at = self._due.next_due(ONLY_COMMANDS), self._due.next_due(ALL_KINDS)
        call_at = clock.now() if self._ready else call_at
        call_at = call_at and self._state.first_call_at(call_at)
        if call_at and self._state.breaker_open:
            call_at = max(call_at, self._lease.value.next_probe_at or call_at)
        if not self._is_loaded and not self._invocation.is_outdated(self._deployment):
            is_loading = self._spec and self._spec.module in self._invocation.processes.catalog().loading
            call_at = call_at if is_loading else None  # the sweeper tries again each minute
        return min(filter(None, (command_at, call_at)), default=None)

    def _look(self, requests: tuple[str, ...]) -> None:
        self._look_at = clock.now() + LOOK_EVERY
        self._lease.keep()
        self._permit.until = self._lease.value.lease_ends or clock.now()
        if (schedule := self._lease.read()).woken:
            self._lease.save(lambda found: found.without_requests(schedule))
            requests += schedule.requests
        flags = self._inbox.flags.read()
        self._state, self._deployment = state_in(flags, self._consumer), self._invocation.deployment(flags)
        for lane in self._inbox.lanes.get_many(
            [(partition, PREFIX + self._consumer) for partition in requests]
        ):
            self._due.add(lane)
        if self._inherited:
            lanes = self._inbox.lanes.get_many(
                [(partition, PREFIX + self._consumer) for partition in self._inherited]
            )
            self._inherited = tuple(lane.partition for lane in lanes if lane.is_leased(clock.now()))
            if not self._inherited:
                self._lease.save(lambda found: replace(found, still_running=()))
        self._due.refill(ONLY_COMMANDS if self._state.paused else ALL_KINDS, self._open)

    # Starting and ending

    def _open_lanes(self) -> None:
        """More than can run at once, so that a call need not wait for its lane to be listed."""
        while len(self._open) < 2 * DEFAULT_CONCURRENCY:
            work = self._due.pop(self._kinds, self._open)
            if work is None and self._due.has_more and self._kinds == ALL_KINDS:
                self._due.refill(ALL_KINDS, self._open)
                work = self._due.pop(ALL_KINDS, self._open)
            if work is None:
                break
            self._open_lane(work, probe=False)
        if self._is_time_to_probe() and (
            work := self._due.pop_probe(newest=self._lease.value.probes % 2 == 0)
        ):
            self._open_lane(work, probe=True)

    def _is_time_to_probe(self) -> bool:
        now = clock.now()
        may_probe = self._state.breaker_open and self._is_loaded and self._state.allows_call(now, probe=True)
        return may_probe and not self._open and now >= (self._lease.value.next_probe_at or now)

    def _open_lane(self, work: Work, *, probe: bool) -> None:
        backlog = Backlog(self._invocation, Lane(work.partition, self._consumer))
        self._open[work.partition] = lane = _Open(work, backlog, probe, clock.now())
        self._tasks.start(partial(self._attempt, lane, partial(backlog.open, self._deployment)))

    def _start_calls(self) -> None:
        self._ready.sort(key=lambda lane: PRIORITY[lane.work.kind])
        limit = DEFAULT_CONCURRENCY - len(self._inherited)
        while self._ready and sum(each.advancing for each in self._open.values()) < limit:
            lane = self._ready.pop(0)
            if self._spec is None:
                lane.backlog.pending = []
                self._take_back(lane)
                continue
            lane.advancing = True
            advance = partial(lane.backlog.advance, self._spec, self._permit, probe=lane.probe)
            self._tasks.start(partial(self._attempt, lane, advance))

    def _attempt(self, lane: _Open, work: Callable[[], None]) -> _Open:
        with self._invocation.surviving_errors(lane.work.partition, self._consumer):
            work()
            return lane
        lane.backlog.pending, lane.backlog.progressed, lane.failed = [], False, True
        return lane

    def _take_back(self, lane: _Open) -> None:
        now, backlog, partition = clock.now(), lane.backlog, lane.work.partition
        if lane.advancing and (lane.probe or not backlog.called):
            self._look_at = now  # the consumer's state has changed, or may have
        if lane.probe and backlog.called:
            self._note_probe(lane)
        lane.advancing = False
        if backlog.pending and (not backlog.called or now - lane.opened_at < TIME_SLICE):
            self._ready.append(lane)
            return
        del self._open[partition]
        stalls = 0 if backlog.progressed else self._stalls[partition] + 1
        self._stalls[partition] = stalls
        not_before = now + (SET_ASIDE if stalls >= MOST_STALLS else LOOK_EVERY) if stalls else None
        if lane.failed and not_before:  # what was read of the lane, if anything, may be out of date
            self._due.put_back(lane.work, not_before)
        else:
            self._due.add(backlog.lane, not_before)

    def _note_probe(self, lane: _Open) -> None:
        lane.probe = False
        if lane.backlog.lane.block is None:
            self._due.go_on_from(lane.work)
        with self._invocation.surviving_errors(consumer=self._consumer):
            at = lane.opened_at + PROBE_EVERY
            self._lease.save(lambda found: replace(found, next_probe_at=at, probes=found.probes + 1))
