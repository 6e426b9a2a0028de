"""The consumer pass: one consumer's due lanes across objects, which are its retries, backlogs and jobs.

One thread chooses what starts. Lanes are opened, and then advanced a call at a time, by other threads.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from math import ceil

from sursa_inbox import clock, threads
from sursa_inbox.model.consumers.consumer_state import PROBE_EVERY, ConsumerState
from sursa_inbox.model.consumers.deployment import Deployment
from sursa_inbox.model.consumers.limits import fills_at, places
from sursa_inbox.model.consumers.schedule import Schedule
from sursa_inbox.model.consumers.spec import DEFAULT_CONCURRENCY, Spec
from sursa_inbox.model.lanes.lane import UNTRIED, Lane, WorkKind
from sursa_inbox.model.lanes.work import Work
from sursa_inbox.processing.advance import Advance
from sursa_inbox.processing.backlog import Backlog
from sursa_inbox.processing.batching import OpenLane, next_call
from sursa_inbox.processing.call import HandlerCall
from sursa_inbox.processing.due_lanes import PRIORITY, DueLanes
from sursa_inbox.processing.invocation import Invocation
from sursa_inbox.processing.limits import Pace, Permit
from sursa_inbox.processing.share import LEASE
from sursa_inbox.processing.tasks import Tasks
from sursa_inbox.storage.consumer_states import state_in
from sursa_inbox.storage.lanes import PREFIX
from sursa_inbox.storage.leases import Lease

LOOK_EVERY = timedelta(seconds=1)  # for wake-ups, pauses and newly due lanes
LONGEST_SLEEP = timedelta(seconds=8)  # a longer wait ends the pass, and is left to a delayed wake-up
TIME_SLICE = timedelta(seconds=5)  # then a lane with a long backlog goes to the back of the queue
SET_ASIDE = timedelta(minutes=1)  # for a lane that fails to move
OPEN_AHEAD = timedelta(seconds=1)  # of a paced call
WAIT_FOR_PROCESS = timedelta(seconds=90)
MOST_STALLS = 3
MOST_OPENING = 32

ONLY_COMMANDS, RETRIES, ALL_KINDS = (WorkKind.COMMAND,), (WorkKind.COMMAND, WorkKind.RETRY), tuple(PRIORITY)


class ConsumerPass:
    def __init__(self, invocation: Invocation, consumer: str, lease: Lease[Schedule]) -> None:
        self._invocation = invocation
        self._inbox = invocation.inbox
        self._consumer = consumer
        self._lease = lease
        self._permit = Permit(lease.value.lease_ends or clock.now())
        self._pace = Pace(lease.value.last_call_at)
        self._due = DueLanes(self._inbox.work_index, consumer)
        self._tasks = Tasks[list[OpenLane]]()
        # Each open lane is being opened, is ready, or is in a call.
        self._open: dict[str, OpenLane] = {}
        self._opening: list[OpenLane] = []
        self._ready: list[OpenLane] = []
        self._stalls: Counter[str] = Counter()
        self._state, self._deployment = ConsumerState(), Deployment()
        self._look_at = clock.now()
        self._inherited = lease.value.still_running

    def run(self, requests: tuple[str, ...]) -> datetime | None:
        """Returns when the consumer next has something to do, if this pass knows of anything."""
        next_at = self._work(requests)
        if self._pace.stored_until:
            with self._invocation.surviving_errors(consumer=self._consumer):
                last_call_at = self._pace.close()
                self._lease.save(lambda found: replace(found, last_call_at=last_call_at))
        return next_at

    def finish_calls(self) -> None:
        """Those that were running at a hand-over. Their lanes then go to the pass that has taken over."""
        while self._tasks.running:
            if ended := self._tasks.next(self._invocation.deadline):
                with self._invocation.surviving_errors(consumer=self._consumer):
                    self._invocation.wake_for(*(lane.backlog.lane for lane in ended))

    def _work(self, requests: tuple[str, ...]) -> datetime | None:
        while True:
            # What was due by now, and does not start below, waits for a task to end and not for a time.
            now, failed = clock.now(), True
            with self._invocation.surviving_errors(consumer=self._consumer):
                if clock.now() >= self._look_at:
                    self._look(requests)
                    requests = ()
                if self._must_hand_over:
                    return self._hand_over()
                self._open_lanes()
                self._start_calls()
                failed = False
            next_at = self._next_time(now)
            if not self._tasks.running:
                if failed:
                    return clock.now() + LONGEST_SLEEP
                if next_at is None or next_at - now > LONGEST_SLEEP:
                    return next_at
            wait_until = min(self._look_at, next_at) if next_at and next_at > now else self._look_at
            while ended := self._tasks.next(wait_until):
                self._take_back(ended)
                wait_until = clock.now()

    def _hand_over(self) -> datetime | None:
        """Let go of the consumer at once, since a call that is running may take ten minutes more."""
        running = (*self._inherited, *self._permit.hand_over())
        if running != self._lease.value.still_running:
            self._lease.save(lambda found: replace(found, still_running=running))
        return clock.now() if self._ready else self._next_time(clock.now())

    # What may run

    @property
    def _spec(self) -> Spec | None:
        return self._deployment.specs.get(self._consumer)

    @property
    def _must_hand_over(self) -> bool:
        """To an invocation with newer code, or with the time for a whole call."""
        timeout = self._spec.timeout if self._spec else 0
        outdated = self._invocation.is_outdated(self._deployment)
        return self._permit.handed_over or outdated or not self._invocation.has_time_for(timeout)

    @property
    def _is_loaded(self) -> bool:
        return (
            self._spec is not None
            and self._invocation.processes.catalog().specs.get(self._consumer) == self._spec
        )

    @property
    def _calls(self) -> int:
        return self._tasks.running - len(self._opening)

    def _paced_until(self, now: datetime) -> datetime:
        interval = self._spec and self._spec.interval
        return self._pace.admits_at(interval, now) if interval else now

    def _fills_at(self, now: datetime) -> datetime | None:
        """When the untried lanes may run, if they wait for a batch to fill."""
        if self._spec is None or not self._spec.batch_wait:
            return None
        taken = (lane.work for lane in (*self._opening, *self._ready))
        return fills_at(self._spec, (*taken, *self._due.known), now)

    def _is_filling(self) -> bool:
        now = clock.now()
        return (self._fills_at(now) or now) > now

    def _kinds(self) -> tuple[WorkKind, ...]:
        """Of the lanes that may be opened now."""
        now = clock.now()
        may_call = self._is_loaded and self._state.allows_call(now)
        if not may_call or self._paced_until(now) > now + OPEN_AHEAD:
            return ONLY_COMMANDS
        return RETRIES if self._is_filling() else ALL_KINDS

    def _next_time(self, now: datetime) -> datetime | None:
        times = [self._due.next_due(RETRIES), self._fills_at(now) or self._due.next_due(UNTRIED)]
        call_at = now if self._ready else min(filter(None, times), default=None)
        call_at = call_at and self._state.first_call_at(max(call_at, self._paced_until(now)))
        if call_at and self._state.breaker_open:
            call_at = max(call_at, self._lease.value.next_probe_at or call_at)
        if not self._is_loaded and not self._invocation.is_outdated(self._deployment):
            is_loading = self._spec and self._spec.module in self._invocation.processes.catalog().loading
            call_at = call_at if is_loading else None  # the sweeper tries again each minute
        return min(filter(None, (self._due.next_due(ONLY_COMMANDS), call_at)), default=None)

    def _look(self, requests: tuple[str, ...]) -> None:
        self._look_at = clock.now() + LOOK_EVERY
        self._lease.keep()
        self._permit.until = self._lease.value.lease_ends or clock.now()
        if (schedule := self._lease.read()).woken:
            self._lease.save(lambda found: found.without_requests(schedule))
            requests += schedule.requests
        flags = self._inbox.flags.read()
        self._state, self._deployment = state_in(flags, self._consumer), self._invocation.deployment(flags)
        for lane in self._read_lanes(requests):
            self._due.add(lane)
        if self._inherited:
            lanes = self._read_lanes(self._inherited)
            self._inherited = tuple(lane.partition for lane in lanes if lane.is_leased(clock.now()))
            if not self._inherited:
                self._lease.save(lambda found: replace(found, still_running=()))
        self._due.fit_page(self._spec.batch_size if self._spec else None)
        self._due.refill(ONLY_COMMANDS if self._state.paused else ALL_KINDS, self._open)

    def _read_lanes(self, partitions: tuple[str, ...]) -> list[Lane]:
        return self._inbox.lanes.get_many([(partition, PREFIX + self._consumer) for partition in partitions])

    # Opening lanes

    def _open_lanes(self) -> None:
        """More than can run at once, so that a call need not wait for its lanes to be listed."""
        kinds, room = self._kinds(), self._room()
        while len(self._opening) < (1 if threads.crowded() else MOST_OPENING):
            work = self._due.pop(kinds if room > 0 else ONLY_COMMANDS, self._open)
            if work is None and room > 0 and self._due.has_more and kinds == ALL_KINDS:
                self._due.refill(ALL_KINDS, self._open)
                work = self._due.pop(ALL_KINDS, self._open)
            if work is None:
                break
            self._open_lane(work, probe=False)
            room -= places(self._spec, work) if self._spec else 1
        if self._is_time_to_probe() and (
            work := self._due.pop_probe(newest=self._lease.value.probes % 2 == 0)
        ):
            self._open_lane(work, probe=True)

    def _room(self) -> int:
        """For how many more places in calls to open lanes."""
        if (spec := self._spec) is None:
            return DEFAULT_CONCURRENCY
        calls = 2 if spec.batch_size else 2 * spec.most_calls - self._calls
        if spec.interval:
            calls = min(calls, ceil(OPEN_AHEAD.total_seconds() / spec.interval))
        taken = sum(places(spec, lane.work) for lane in (*self._opening, *self._ready))
        return calls * (spec.batch_size or 1) - taken

    def _is_time_to_probe(self) -> bool:
        now = clock.now()
        may_probe = self._state.breaker_open and self._is_loaded and self._state.allows_call(now, probe=True)
        due = max(self._lease.value.next_probe_at or now, self._paced_until(now))
        return may_probe and not self._open and now >= due

    def _open_lane(self, work: Work, *, probe: bool) -> None:
        backlog = Backlog(self._invocation, Lane(work.partition, self._consumer))
        self._open[work.partition] = lane = OpenLane(work, backlog, probe, clock.now())
        self._opening.append(lane)
        self._tasks.start(partial(self._attempt, [lane], partial(backlog.open, self._deployment)))

    # Starting and ending calls

    def _start_calls(self) -> None:
        while self._ready:
            if (spec := self._spec) is None:
                self._put_back(self._ready)
                return
            if not self._opening and self._is_filling():  # the index had promised more events than there are
                self._put_back([lane for lane in self._ready if lane.work.kind in UNTRIED and not lane.probe])
            now = clock.now()
            if self._calls + len(self._inherited) >= spec.most_calls or self._paced_until(now) > now:
                return
            if self._calls and threads.crowded():
                return
            if not self._ready or not (
                chosen := next_call(spec, self._ready, more_coming=bool(self._opening))
            ):
                return
            self._start_call(spec, chosen)
            self._open_lanes()

    def _start_call(self, spec: Spec, chosen: list[tuple[OpenLane, int]]) -> None:
        lanes = [lane for lane, _ in chosen]
        pace = self._pace if spec.interval else None
        call = HandlerCall(
            self._invocation, spec, WAIT_FOR_PROCESS, probe=lanes[0].probe, permit=self._permit, pace=pace
        )
        if pace:
            if (pace.stored_until or clock.now()) < clock.now() + LEASE / 2:
                until = clock.now() + LEASE
                self._lease.save(lambda found: replace(found, last_call_at=until))
                pace.stored_until = until
            pace.admit(call)

        def advance() -> None:
            try:
                Advance(call, [(lane.backlog, room) for lane, room in chosen]).run()
            finally:
                self._pace.forget(call)

        self._take_from_ready(lanes)
        self._tasks.start(partial(self._attempt, lanes, advance))

    def _attempt(self, lanes: list[OpenLane], work: Callable[[], None]) -> list[OpenLane]:
        with self._invocation.surviving_errors(lanes[0].work.partition, self._consumer):
            work()
            return lanes
        for lane in lanes:
            lane.backlog.give_up()
        return lanes

    def _take_from_ready(self, lanes: list[OpenLane]) -> None:
        taken = set(lanes)
        self._ready = [lane for lane in self._ready if lane not in taken]

    def _put_back(self, lanes: list[OpenLane]) -> None:
        self._take_from_ready(lanes)
        for lane in lanes:
            del self._open[lane.work.partition]
            self._due.put_back(lane.work, lane.work.due)

    def _take_back(self, lanes: list[OpenLane]) -> None:
        if lanes[0] in self._opening:
            self._opening.remove(lanes[0])
        elif lanes[0].probe or not any(lane.backlog.results for lane in lanes):
            self._look_at = clock.now()  # the consumer's state has changed, or may have
        for lane in lanes:
            if lane.probe and lane.backlog.called:
                self._note_probe(lane)
            self._make_ready_or_close(lane)

    def _make_ready_or_close(self, lane: OpenLane) -> None:
        now, backlog, partition = clock.now(), lane.backlog, lane.work.partition
        batches = self._spec is not None and self._spec.batch_size is not None
        # After a batch, a lane is listed again, so that it can fill the next.
        has_had_its_turn = backlog.results and (batches or now - lane.opened_at >= TIME_SLICE)
        if backlog.pending and not has_had_its_turn:
            kind, due = backlog.lane.work(now) or (lane.work.kind, lane.work.due)
            lane.work = replace(lane.work, kind=kind, due=due, events=len(backlog.pending))
            self._ready.append(lane)
            return
        del self._open[partition]
        stalls = 0 if backlog.progressed else self._stalls[partition] + 1
        self._stalls[partition] = stalls
        not_before = now + (SET_ASIDE if stalls >= MOST_STALLS else LOOK_EVERY) if stalls else None
        if backlog.failed and not_before:  # what was read of the lane, if anything, may be out of date
            self._due.put_back(lane.work, not_before)
        else:
            self._due.add(backlog.lane, not_before)

    def _note_probe(self, lane: OpenLane) -> None:
        lane.probe = False
        if lane.backlog.lane.block is None:
            self._due.go_on_from(lane.work)
        with self._invocation.surviving_errors(consumer=self._consumer):
            at = lane.opened_at + PROBE_EVERY
            self._lease.save(lambda found: replace(found, next_probe_at=at, probes=found.probes + 1))
