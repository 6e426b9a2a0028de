"""One invocation in a made-up world, which answers the scheduler after random delays and sometimes fails."""

import re
from collections import defaultdict
from dataclasses import replace
from datetime import timedelta
from heapq import heappop, heappush
from itertools import count
from random import Random

from sursa_inbox.model.consumers.spec import LARGEST_BATCH_BYTES
from sursa_inbox.model.lanes.claim import LEASE
from sursa_inbox.model.lanes.lane import WorkKind
from sursa_inbox.model.lanes.work import Work
from sursa_inbox.model.messages import Notice, Received, Slot, WakeUp
from sursa_inbox.scheduler import news, tuning
from sursa_inbox.scheduler.scheduler import Scheduler
from tests.unit.scheduler.stage import START, Call, Event, Lane, Lease, at

MOST_ROUNDS = 50_000
PACED_FOR = timedelta(seconds=10)


class World:
    def __init__(self, *apps, seed=0, seconds=900, slot=Slot.NOTICES, delay=0.01, faults=0, **options):
        self.apps = {each.spec.name: each for each in apps}
        self.specs = {name: each.spec for name, each in self.apps.items()}
        self.random, self.now, self.deadline, self.slot = Random(seed), START, at(seconds), slot
        self.delay, self.faults, self.options = delay, faults, options
        self.delays = {}  # by kind of instruction, in place of `delay`
        self.outdated, self.imports_take = False, 2
        self.events, self.new, self.lanes = [], defaultdict(list), {}
        self.queue, self.received = [], {}  # each message by receipt, with when it came and whether by a poll
        self.calls, self.leases = [], {}
        self.log = []  # (time, news or instruction), in the scheduler's order
        self._listed = defaultdict(set)  # a further page goes on after these
        self._agenda, self._numbers, self._news = [], count(), []

    # Setting the stage

    def event(self, partition, when=0):
        event = Event(partition, at(when))
        self.events.append(event)
        self.at(when, lambda: (self.new[partition].append(event), self._enqueue(Notice(partition))))
        return event

    def backlog(self, consumer, lanes, events=1, *, when=0, due=0, prefix="old", **fields):
        for partition in (f"{prefix}{number}" for number in range(lanes)):
            waiting = [Event(partition, at(when), filed_at=at(when)) for _ in range(events)]
            lane = Lane(consumer, partition, waiting, due=at(when + due), **fields)
            self.at(when, lambda lane=lane: self.lanes.setdefault((consumer, lane.partition), lane))
        self.at(when, lambda: self._enqueue(WakeUp(consumer)))

    def change(self, consumer, when, **state):
        app = self.apps[consumer]
        self.at(when, lambda: setattr(app, "state", replace(app.state, **state)))

    def deploy(self, when):
        self.at(when, lambda: setattr(self, "outdated", True))

    def at(self, seconds, action):
        heappush(self._agenda, (at(seconds), next(self._numbers), action))

    # The loop

    def run(self):
        scheduler = Scheduler(
            START, self.deadline, Random(self.random.random()), slot=self.slot, **self.options
        )
        self._advance(START)
        self._tell(news.MessagesCame(self._dequeue(polled=False)))
        for _ in range(MOST_ROUNDS):
            items, self._news = self._news, []
            moment = scheduler.handle(items, self.now)
            self.log += [(self.now, each) for each in (*items, *moment.instructions)]
            for each in moment.instructions:
                name = re.sub("(?<!^)(?=[A-Z])", "_", type(each).__name__).lower()
                getattr(self, f"_{name}")(each)
            if scheduler.is_done:
                return self
            assert moment.again_at is None or moment.again_at > self.now, "it spins"
            while not self._news and self.now != moment.again_at:
                times = list(filter(None, (moment.again_at, self._agenda and self._agenda[0][0])))
                assert times and min(times) < self.deadline + LEASE * 2, "it waits for nothing"
                self._advance(min(times))
        raise AssertionError("it does not end")

    def seen(self, *kinds):
        return [(time, each) for time, each in self.log if isinstance(each, kinds)]

    def started(self, consumer=None):
        calls = [each for each in self.calls if each.started_at and consumer in (None, each.spec.name)]
        return sorted(calls, key=lambda each: each.started_at)

    def _advance(self, time):
        self.now = time
        while self._agenda and self._agenda[0][0] <= time:
            heappop(self._agenda)[2]()

    def _when(self, time, action):
        heappush(self._agenda, (max(time, self.now), next(self._numbers), action))

    def _later(self, instruction, action):
        seconds = self.delays.get(type(instruction), self.delay * self.random.uniform(0.2, 1.8))
        reading = self._consumers()  # so answers may overtake each other

        def answer():
            self._reading = reading
            action()

        self._when(self.now + timedelta(seconds=seconds + 1.5 * self._fails()), answer)

    def _tell(self, *items):
        self._news += items

    def _fails(self):
        return self.random.random() < self.faults

    def _read_consumers(self):
        self._tell(self._reading)

    def _consumers(self):
        states = {name: each.state for name, each in self.apps.items()}
        loaded = frozenset(name for name, each in self.apps.items() if each.loaded)
        return news.ConsumersRead(self.now, self.specs, states, loaded, self.outdated)

    def _work(self, lane):
        lane.known_at = self.now
        return lane.work

    def _lane(self, consumer, partition):
        return self.lanes.setdefault((consumer, partition), Lane(consumer, partition))

    def _candidate(self, work, new_event=None):
        return news.Candidate(work, new_event, is_large=self.apps[work.consumer].body > 300_000)

    def _return(self, consumer, lanes):
        ready, closed = [], []
        for lane in lanes:
            work, failed = self._work(lane), self._fails()
            if work and work.due <= self.now and not (failed or lane.has_command):
                ready.append(self._candidate(work))
            else:
                closed.append(news.Closed(lane.partition, None if failed else work, not failed, failed))
        self._tell(news.LanesReturned(consumer, tuple(ready), tuple(closed)))

    # The queues

    def _enqueue(self, message):
        self.queue.append(Received(message, f"receipt{next(self._numbers)}"))

    def _dequeue(self, polled):
        messages, self.queue = tuple(self.queue[:10]), self.queue[10:]
        self.received |= {each.receipt: (each.message, self.now, polled) for each in messages}
        return messages

    def _receive(self, receive):
        until = self.now + timedelta(seconds=receive.seconds)

        def look():
            if self.queue or self.now >= until:
                return self._tell(news.MessagesCame(self._dequeue(polled=True), polled=True))
            return self._when(min(until, self._agenda[0][0] if self._agenda else until), look)

        failure = news.MessagesCame((), polled=True, failed=True)
        self._later(receive, (lambda: self._tell(failure)) if self._fails() else look)

    def _delete(self, delete):
        self._later(delete, lambda: self._tell(news.MessagesDeleted()))

    def _send(self, _):
        pass

    _forward = _attend = _send

    def _finish_imports(self, _):
        def end():
            for each in self.apps.values():
                each.loaded = True
            self._tell(self._consumers(), news.ImportsEnded())

        self._when(self.now + timedelta(seconds=self.imports_take), end)

    # Objects

    def _read_objects(self, read):
        self._later(read, lambda: [self._next_event(partition) for partition, _ in read.objects])

    def _next_event(self, partition):
        self._read_consumers()
        if not (new := self.new[partition]):
            return self._tell(news.ObjectDone(partition))
        idle = [lane for name in self.apps if not (lane := self._lane(name, partition)).work]
        works = [
            Work(lane.consumer, partition, WorkKind.LIVE, self.now) for lane in idle if not lane.leased_until
        ]
        offers = tuple(self._candidate(work, new[0]) for work in works)
        return self._tell(news.EventRead(partition, new[0], offers, len(new) > 1))

    def _file_event(self, filing):
        def file():
            event, works = self.new[filing.partition].pop(0), []
            assert event is filing.handle
            event.filed_at = self.now
            for lane in (self._lane(name, event.partition) for name in self.apps if name not in event.done):
                lane.due = lane.due if lane.events else max(lane.due, self.now)
                lane.events += [] if event in lane.events else [event]
                works.append(self._work(lane))
                if self._fails() and not lane.leased_until:  # another invocation runs it at once
                    lane.events = []
            self._tell(news.LanesFiled(tuple(works)))
            if filing.go_on:
                return self._next_event(event.partition)
            return self._tell(news.ObjectDone(event.partition, again=bool(self.new[event.partition])))

        self._later(filing, file)

    # Lanes

    def _list_lanes(self, listing):
        def answer():
            lanes = [each for each in self.lanes.values() if each.consumer == listing.consumer and each.work]
            lanes.sort(key=lambda each: abs(each.work.due - (listing.centre or START)))
            listed, more, page = [], {}, listing.page or tuning.PAGE
            seen = self._listed[listing.consumer]
            if listing.page or listing.kinds is None:
                seen.clear()
            for kind in listing.kinds or WorkKind:
                of_kind = [each for each in lanes if each.work.kind is kind and each.work not in seen]
                listed += of_kind[:page]
                more |= {kind: min(each.work.due for each in of_kind[page:])} if of_kind[page:] else {}
            seen.update(each.work for each in listed)
            listed += [each for each in lanes if each.partition in listing.named]
            idle = [key for key, each in self.lanes.items() if key[0] == listing.consumer and not each.work]
            stale = [Work(*key, WorkKind.LIVE, START) for key in idle if self._fails()]  # the index lags
            self._read_consumers()
            self._tell(news.LanesListed(listing.consumer, (*map(self._work, listed), *stale), more))

        self._later(listing, answer)

    def _open_lanes(self, opening):
        def answer():
            lanes = [self._lane(opening.consumer, partition) for partition in opening.partitions]
            for lane in lanes:
                lane.has_command &= not opening.with_commands
            self._return(opening.consumer, lanes)

        self._later(opening, answer)

    # Calls

    def _claim(self, claim):
        name, call = claim.spec.name, Call(claim.call, claim.spec, self.now)
        self.calls.append(call)

        def answer():
            left_out, body = [], self.apps[name].body
            for candidate, places in claim.lanes:
                lane = self._lane(name, candidate.work.partition)
                room = max((LARGEST_BATCH_BYTES - call.size) // body, not call.parts)
                events = (lane.events or [candidate.handle])[: min(places, room)]
                if self._fails():  # another invocation was quicker, and sees to what is left
                    lane.events = []
                    self._tell(
                        news.LanesReturned(name, closed=(news.Closed(lane.partition, was_taken=True),))
                    )
                elif not any(events) or lane.leased_until:
                    left_out.append(lane)
                else:
                    lane.leased_until, call.size = call.claimed_at + LEASE, call.size + body * len(events)
                    call.parts.append((lane, events))
            self._return(name, left_out)
            if not call.parts:
                return self._tell(news.CallEnded(name, call.number, called=False))
            self._read_consumers()
            lane, call.read_at = call.parts[0][0], call.claimed_at
            return self._tell(
                news.Claimed(
                    name, call.number, call, lane.partition, call.read_at, lane.leased_until, call.size
                )
            )

        self._later(claim, answer)

    def _recheck(self, recheck):
        call, read_at = recheck.handle, None if self._fails() else self.now

        def answer():
            call.read_at = read_at
            self._read_consumers()
            self._tell(news.Rechecked(call.spec.name, call.number, read_at))

        self._later(recheck, answer)

    def _start(self, start):
        call, app = start.handle, self.apps[start.handle.spec.name]
        call.asked_at, call.stop_at = self.now, start.stop_at

        def begin():
            if self.now > start.not_after:
                return reply()
            call.started_at = self.now
            if call.spec.interval:
                self._tell(news.Started(call.spec.name, call.number, self.now))
            return watch()

        def watch():
            ends = min(call.started_at + timedelta(seconds=min(app.takes, call.spec.timeout)), call.stop_at)
            if self.now < ends:
                return self._when(ends, watch)
            in_time = self.now - call.started_at >= timedelta(seconds=app.takes)
            call.succeeded = in_time and not app.holds_for and self.random.random() >= app.fails
            if app.holds_for:
                call.hold_until, app.holds_for = self.now + timedelta(seconds=app.holds_for), None
                self._tell(news.HoldAsked(call.spec.name, call.number, call.hold_until))
                return self._later(start, reply)
            return reply()

        def reply():
            call.replied_at = self.now
            self._tell(news.Replied(call.spec.name, call.number))

        self._later(start, begin)

    def _extend(self, extend):
        extend.handle.stop_at = extend.stop_at

    def _renew(self, renew):
        call, ends = renew.handle, None if self._fails() else self.now + LEASE
        call.renewing = True

        def answer():
            call.renewing = False
            for lane, _ in call.parts:
                lane.leased_until = ends or lane.leased_until
            self._tell(news.Renewed(call.spec.name, call.number, ends))

        self._later(renew, answer)

    def _record(self, record):
        call, app = record.handle, self.apps[record.handle.spec.name]
        assert not call.renewing, "a renewal and a record cross"

        def answer():
            for lane, events in call.parts:
                lane.leased_until = None
                if call.succeeded:
                    lane.events = [each for each in lane.events if each not in events]
                    lane.kind, lane.due = WorkKind.LIVE, self.now
                    for event in events:
                        event.done.add(lane.consumer)
                elif call.started_at:
                    wait = call.hold_until or self.now + timedelta(seconds=300 if lane.kind == "retry" else 5)
                    lane.events, lane.kind, lane.due = lane.events or events[:], WorkKind.RETRY, wait
            app.state = app.state.held(call.hold_until)
            app.state = replace(app.state, failing_objects=0) if call.succeeded else app.state
            self._return(call.spec.name, [lane for lane, _ in call.parts])
            ended = news.CallEnded(call.spec.name, call.number, call.succeeded, bool(call.started_at))
            self._later(ended, lambda: self._tell(ended))

        self._later(record, answer)

    # A consumer's lease

    def _take_lease(self, take):
        def answer():
            if self.apps[take.consumer].leased_elsewhere:
                return self._tell(news.LeaseNotHeld(take.consumer))
            assert take.consumer not in self.leases, "it takes a lease that it holds"
            self.leases[take.consumer] = Lease(self.now)
            return self._hold(take.consumer, calls_soon=True)

        self._later(take, answer)

    def _keep_lease(self, keep):
        def answer():
            if self.leases[keep.consumer].ends <= self.now or (self._fails() and self._fails()):
                self.apps[keep.consumer].last_call_at = self.leases.pop(keep.consumer).paced_until
                return self._tell(news.LeaseNotHeld(keep.consumer))
            if self._fails():
                return self._tell(news.LeaseNotHeld(keep.consumer, may_be_kept=True))
            return self._hold(keep.consumer, keep.calls_soon)

        self._later(keep, answer)

    def _hold(self, consumer, calls_soon):
        app, lease = self.apps[consumer], self.leases[consumer]
        lease.ends = self.now + LEASE
        lease.paced_until = self.now + PACED_FOR if calls_soon else lease.paced_until
        left, inherited = (app.last_call_at, app.next_probe_at, 0), int(self.now < at(app.inherited_until))
        self._read_consumers()
        self._tell(
            news.LeaseHeld(consumer, lease, lease.ends, *left, lease.paced_until, inherited, self._fails())
        )

    def _leave(self, leave):
        def answer():
            if release := leave.release:
                app = self.apps[leave.consumer]
                app.last_call_at, app.next_probe_at = release.last_call_at, release.next_probe_at
                del self.leases[leave.consumer]
            self._tell(news.Left(leave.consumer, handed_over=bool(release)))

        self._later(leave, answer)
