"""One consumer's work in one invocation: the new events that are offered to it, and its due lanes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import islice
from math import ceil
from random import Random

from sursa_inbox.model.consumers.consumer_state import PROBE_EVERY, ConsumerState
from sursa_inbox.model.consumers.limits import fills_at, places
from sursa_inbox.model.consumers.spec import LARGEST_BATCH_BYTES, Spec
from sursa_inbox.model.lanes.lane import UNTRIED, WorkKind
from sursa_inbox.model.messages import MOST_LANES, WakeUp
from sursa_inbox.scheduler import news, tuning
from sursa_inbox.scheduler.batching import next_call
from sursa_inbox.scheduler.calls import NOT_STARTED, Call, Phase
from sursa_inbox.scheduler.due_lanes import PRIORITY
from sursa_inbox.scheduler.instructions import Claim, Leave, ListLanes, OpenLanes, Send, TakeLease
from sursa_inbox.scheduler.lanes import Lanes
from sursa_inbox.scheduler.lease import ConsumerLease
from sursa_inbox.scheduler.moment import LONG_AGO, Moment
from sursa_inbox.scheduler.news import Candidate

COMMANDS, RETRIES = (WorkKind.COMMAND,), (WorkKind.RETRY,)
CALLS = (WorkKind.LIVE, WorkKind.RETRY, WorkKind.BULK)


@dataclass(slots=True)
class Shared:
    """What an invocation's consumers share."""

    random: Random
    calls_left: int
    bytes_left: float
    may_ask_for_help: bool
    retired: bool = False  # it starts nothing more
    importing: bool = False
    last_call: int = 0


class ConsumerWork:
    def __init__(self, name: str, shared: Shared) -> None:
        self.name, self._shared = name, shared
        self.spec: Spec | None = None
        self.is_loaded = False
        self.woken = False  # by a message, and not only by an event that this invocation has filed
        self.busy_since: datetime | None = None
        self.lanes = Lanes()
        self.offers: dict[str, tuple[Candidate, datetime]] = {}  # each with when it was made
        self.given_back: list[str] = []  # the partitions of offers that it will not run
        self.calls: dict[int, Call] = {}
        self._state = ConsumerState()
        self._own_hold: datetime | None = None  # asked for by a call of this invocation
        self._holders: set[int] = set()  # the calls that have asked, and are not recorded yet
        self._recorded_at = LONG_AGO  # of the last of those
        self._lease: ConsumerLease | None = None
        self._changing_lease = False  # it is being taken or given up
        self._to_list: tuple[str, ...] | None = None  # a listing is owed, with these lanes by name
        self._listing = self._listed_for_probe = self._has_asked_for_help = False
        self._probe: str | None = None  # the partition of the lane that is open for one

    @property
    def is_idle(self) -> bool:
        waits = self._lease or self._changing_lease or self._listing or self._to_list is not None
        return not (waits or self.calls or self.offers or self.lanes)

    def rest(self) -> None:
        self.busy_since, self.woken = None, False

    # News

    def read(self, spec: Spec | None, state: ConsumerState, at: datetime, *, is_loaded: bool) -> None:
        self.spec, self.is_loaded = spec, is_loaded
        if at > self._recorded_at and not self._holders:
            self._own_hold = None  # the table has it by now, unless an operator has ended it
        self._state = state.held(self._own_hold)

    def wake(self, lanes: tuple[str, ...]) -> None:
        self.woken, self._to_list = True, (*(self._to_list or ()), *lanes)

    def offer(self, offer: Candidate, now: datetime) -> bool:
        """Whether it takes the offer."""
        partition = offer.work.partition
        if not self._takes_offers(now) or len(self.offers) >= tuning.MOST_OFFERS or partition in self.lanes:
            return False
        self.lanes.take(offer.work, now)
        self.offers[partition] = offer, now
        return True

    def abandon(self, partition: str) -> None:
        """The event is being filed, so a call on it now reports on its lane like any other."""
        if self.offers.pop(partition, None):
            self.lanes.free(partition)
        for call in self.calls.values():
            call.for_offer &= call.partition != partition

    def listed(self, listed: news.LanesListed) -> None:
        self._listing = False
        self.lanes.listed(listed.works)
        self.lanes.due.more.update(listed.more)

    def returned(self, returned: news.LanesReturned, now: datetime) -> None:
        awaited = {call.partition for call in self.calls.values() if call.for_offer}
        closed = tuple(
            replace(each, work=None, failed=False) if each.partition in awaited else each
            for each in returned.closed
        )
        self.lanes.returned(replace(returned, closed=closed), now)
        if any(each.partition == self._probe for each in closed):
            self._probe = None
        if (
            any(each.was_taken for each in closed)
            and self.lanes.due.more
            and self._shared.random.random() < 0.5
        ):
            # Another invocation works here too, so one of the two turns to the other end of the backlog.
            self._centre_on(None if self.lanes.due.centre else now)

    def hold(self, call: int, until: datetime | None) -> None:
        if until:
            self._state = self._state.held(until)
            self._own_hold = max(until, self._own_hold or until)
            self._holders.add(call)

    def ended(self, ended: news.CallEnded, now: datetime) -> Call:
        call = self.calls.pop(ended.call)
        if ended.call in self._holders:
            self._holders.remove(ended.call)
            self._recorded_at = now
        if call.probe_of and ended.succeeded:
            self._centre_on(call.probe_of)  # its neighbours came at the same time, and are likeliest to work
            self._to_list = self._to_list or ()
        elif call.probe_of and call.lease and not ended.called:
            call.lease.next_probe_at = None
        return call

    def lease_held(self, held: news.LeaseHeld, now: datetime) -> None:
        if self._lease:
            self._lease.checked(held, now)
        else:
            self._lease, self._changing_lease = ConsumerLease.taken(held, now), False
        if held.must_list:
            self._to_list = (*(self._to_list or ()), *held.requests)

    def lease_not_held(self, refusal: news.LeaseNotHeld, now: datetime) -> None:
        if self._lease and refusal.may_be_kept and now < self._lease.ends:
            return self._lease.checked(None, now)
        if self._lease:
            self._lease.ends = min(self._lease.ends, now)  # which stops its calls
        self._lease, self._changing_lease = None, False
        self.lanes.put_back(self.lanes.ready.values() if self._needs_lease else ())
        self.lanes.due.forget(PRIORITY if self._needs_lease else COMMANDS)  # they are the holder's
        return None

    def left(self, left: news.Left) -> None:
        self._changing_lease = False
        for call in self.calls.values() if left.handed_over else ():
            call.lease = None

    # What may run

    @property
    def _needs_lease(self) -> bool:
        return self.spec is not None and (self.spec.has_limits or self._state.breaker_open)

    @property
    def _is_served_here(self) -> bool:
        """Long calls are kept out of the FIFO queue's slots, and a batch should gather more than one invocation's."""
        fits = self.spec is not None and self.spec.fits_beside_new_events
        return not self._shared.retired and (self.woken or fits)

    def _may_call(self, now: datetime) -> bool:
        is_allowed = self.is_loaded and not self._state.paused and not self._state.is_held(now)
        return is_allowed and self._is_served_here and (self._lease is not None or not self._needs_lease)

    def _takes_offers(self, now: datetime) -> bool:
        return self._may_call(now) and not self._needs_lease

    def _fills_at(self, now: datetime) -> datetime | None:
        """When the untried lanes may run, if they wait for a batch to fill."""
        if self.spec is None or not self.spec.batch_wait or not self._is_served_here:
            return None
        lanes = self.lanes
        return fills_at(
            self.spec,
            (*lanes.opening.values(), *(c.work for c in lanes.ready.values()), *lanes.due.works),
            now,
        )

    def _next_call_at(self, now: datetime) -> datetime | None:
        """None if it has no work, or must wait for an operator or a deploy."""
        due = self.lanes.due
        if not self.is_loaded and not self._shared.retired:
            return None  # the sweeper tries again each minute
        times = (
            [now]
            if self.lanes.ready
            else [due.first_due(RETRIES), self._fills_at(now) or due.first_due(UNTRIED)]
        )
        at = min(filter(None, times), default=None)
        if at and self._lease and self.spec:
            probe_at = self._lease.next_probe_at if self._state.breaker_open else None
            at = max(at, self._lease.next_start(self.spec.interval, now), probe_at or at)
        return at and self._state.first_call_at(at)

    # Planning

    def plan(self, moment: Moment) -> None:
        now = moment.now
        self.busy_since = self.busy_since or (now if self.lanes.due or self._lease else None)
        if not self._may_call(now):
            self.lanes.put_back(self.lanes.ready.values())
            self._probe = self._probe if self._probe in self.lanes.opening else None
        self._plan_offers(moment)
        self._plan_calls(moment)
        if (
            self._is_served_here
            and not self._changing_lease
            and (self.lanes.due or self._to_list is not None)
        ):
            self._plan_listing(moment)
            self._plan_lease(moment)
            self._plan_opening(moment)
        self._plan_claims(moment)
        self._plan_leaving(moment)
        if self._lease:
            self._lease.plan_check(self.name, self.spec.interval if self.spec else None, moment)

    def _plan_offers(self, moment: Moment) -> None:
        for partition, (_, made_at) in list(self.offers.items()):
            if not self._takes_offers(moment.now) or moment.has_come(made_at + tuning.LONGEST_OFFER):
                self.abandon(partition)
                self.given_back.append(partition)

    def _plan_calls(self, moment: Moment) -> None:
        is_next = not any(call.phase is Phase.STARTING for call in self.calls.values())
        for call in self.calls.values():
            is_wanted = call.phase is Phase.CLAIMED and self._may_call(moment.now) and call.spec == self.spec
            is_wanted &= call.probe_of is not None or not self._state.breaker_open
            call.plan(moment, is_wanted=is_wanted and call.lease in (None, self._lease), is_next=is_next)
            is_next &= call.phase not in (Phase.CLAIMED, Phase.RECHECKING, Phase.STARTING)

    def _plan_listing(self, moment: Moment) -> None:
        due, now = self.lanes.due, moment.now
        if self._listing:
            return
        if self._to_list is not None:
            due.more.clear()
            moment.do(ListLanes(self.name, self._to_list, centre=due.centre))
            self._listing, self._to_list = True, None
            return
        wanted = (*COMMANDS, *CALLS) if self._may_call(now) and not self._state.breaker_open else COMMANDS
        low = max(tuning.PAGE // 2, self.spec.batch_size or 0 if self.spec else 0)
        short = [kind for kind in wanted if kind in due.more and due.count_due(kind, now) < low]
        if kinds := tuple(kind for kind in short if moment.has_come(due.more[kind])):
            due.more = {kind: at for kind, at in due.more.items() if kind not in kinds}
            moment.do(ListLanes(self.name, kinds=kinds, centre=due.centre))
            self._listing = True
            if self._shared.may_ask_for_help and not (self._needs_lease or self._has_asked_for_help):
                self._has_asked_for_help = True  # there is more than a page, and any invocation may take it
                moment.do(Send(WakeUp(self.name, hops=1)))

    def _plan_lease(self, moment: Moment) -> None:
        if self._lease or self._listing:
            return
        call_at = self._next_call_at(moment.now) if self._needs_lease else None
        at = min(filter(None, (call_at, self.lanes.due.first_due(COMMANDS))), default=None)
        if at and moment.has_come(at):
            self._changing_lease = True
            moment.do(TakeLease(self.name, self._some_lanes(), self.spec.interval if self.spec else None))

    def _plan_opening(self, moment: Moment) -> None:
        """More than can run at once, so that a call need not wait for its lanes to be read."""
        if self._changing_lease or len(self.lanes.opening) >= 3 * tuning.PAGE:
            return
        chosen = list(islice(self._lanes_to_open(moment), tuning.PAGE))
        if chosen:
            moment.do(OpenLanes(self.name, tuple(chosen), with_commands=self._lease is not None))
            self._plan_opening(moment)

    def _lanes_to_open(self, moment: Moment) -> Iterator[str]:
        lanes, now, spec = self.lanes, moment.now, self.spec
        while self._lease and now < self._lease.ends and (work := lanes.due.peek(COMMANDS, now)):
            lanes.open(work, now)
            yield work.partition
        call_at = self._next_call_at(now)
        if not (spec and call_at and self._may_call(now)):
            return
        if self._state.breaker_open:
            yield from self._probe_to_open(moment) if moment.has_come(call_at) else ()
            return
        if self._lease and not moment.has_come(
            self._lease.next_start(spec.interval, now) - tuning.OPEN_AHEAD
        ):
            return
        kinds = RETRIES if (self._fills_at(now) or now) > now else CALLS
        if (work := lanes.due.peek(kinds, now)) is None:
            return
        taken = (*lanes.opening.values(), *(each.work for each in lanes.ready.values()))
        have = sum(places(spec, each) for each in taken if PRIORITY[each.kind] <= PRIORITY[work.kind])
        wanted = _places_to_open(spec)
        if have > wanted / 2:  # lanes are opened several at a time, which shares the reads
            return
        while work and have < wanted:
            lanes.open(work, now)
            yield work.partition
            have, work = have + places(spec, work), lanes.due.peek(kinds, now)

    def _probe_to_open(self, moment: Moment) -> Iterator[str]:
        """The newest lane and a random one take turns."""
        assert self._lease is not None
        lanes, at_random = self.lanes, self._lease.probes % 2 == 1
        if self._probe or self._listing or self.calls or lanes.opening:
            return
        lanes.put_back(lanes.ready.values())
        if not self._listed_for_probe:
            self._listing = self._listed_for_probe = True
            page = tuning.PROBE_AMONG if at_random else tuning.PAGE // 10
            moment.do(ListLanes(self.name, kinds=(WorkKind.LIVE,), centre=moment.now, page=page))
        elif work := lanes.due.peek_probe(moment.now, self._shared.random if at_random else None):
            lanes.open(work, moment.now)
            self._probe = work.partition
            yield work.partition
        else:
            lanes.due.more.clear()

    def _plan_claims(self, moment: Moment) -> None:
        lanes, spec, now = self.lanes, self.spec, moment.now
        if not (spec and (self.offers or lanes.ready) and self._may_call(now)):
            return
        if self._state.breaker_open:
            probe = lanes.ready.get(self._probe or "")
            lanes.put_back(each for each in lanes.ready.values() if each is not probe)
            if probe and self._has_room(spec, moment):
                self._claim(spec, [(probe, 1)], moment, probe_of=probe.work.due)
            return
        while (self.offers or lanes.ready) and self._has_room(spec, moment):
            more_coming = (
                bool(lanes.opening) or self._listing or any(not c.takes_a_slot for c in self.calls.values())
            )
            if not more_coming and (self._fills_at(now) or now) > now:  # the index had promised more events
                lanes.put_back(each for each in lanes.ready.values() if each.work.kind in UNTRIED)
            candidates = [*lanes.ready.values(), *(offer for offer, _ in self.offers.values())]
            if not (chosen := candidates and next_call(spec, candidates, more_coming=more_coming)):
                return
            self._claim(spec, chosen, moment)
            if lanes.due:
                self._plan_opening(moment)

    def _has_room(self, spec: Spec, moment: Moment) -> bool:
        taken = sum(call.takes_a_slot for call in self.calls.values())
        if taken and (self._shared.calls_left <= 0 or self._shared.bytes_left <= 0):
            return False
        if not (self._lease and self._needs_lease):
            return taken < spec.most_calls
        ahead = sum(call.phase in NOT_STARTED for call in self.calls.values())
        start = self._lease.next_start(spec.interval, moment.now, ahead)
        is_free = taken + self._lease.inherited_calls < spec.most_calls
        is_covered = self._lease.covers(spec.interval, start + tuning.FRESH_FOR)
        return is_free and moment.has_come(start - tuning.CLAIM_AHEAD) and is_covered

    def _claim(
        self,
        spec: Spec,
        chosen: list[tuple[Candidate, int]],
        moment: Moment,
        probe_of: datetime | None = None,
    ) -> None:
        shared, first, now = self._shared, chosen[0][0], moment.now
        for lane, _ in chosen:
            self.lanes.take(lane.work, now)
        size = LARGEST_BATCH_BYTES if spec.batch_size or first.is_large else 0
        for_offer = self.offers.pop(first.work.partition, None) is not None
        lease = self._lease if self._needs_lease else None
        if lease and probe_of:
            lease.next_probe_at, lease.probes = now + PROBE_EVERY, lease.probes + 1
            self._probe, self._listed_for_probe = None, False
        shared.last_call += 1
        shared.calls_left, shared.bytes_left = shared.calls_left - 1, shared.bytes_left - size
        self.calls[shared.last_call] = Call(spec, first.work.partition, now, size, lease, for_offer, probe_of)
        moment.do(Claim(shared.last_call, spec, tuple(chosen), probe_of is not None))

    def _plan_leaving(self, moment: Moment) -> None:
        """With nothing to do soon, it gives up the lease, and leaves the rest to a wake-up."""
        lanes, now, lease = self.lanes, moment.now, self._lease
        if not (lanes.due or lease or self._to_list is not None):
            if not (lanes or self._listing or self._changing_lease):
                self.rest()
            return
        at = min(filter(None, (self._next_call_at(now), lanes.due.first_due(COMMANDS))), default=None)
        is_checking = lease is not None and lease.check_at is None
        unstarted = any(call.phase in NOT_STARTED for call in self.calls.values())
        if self._changing_lease or self._listing or is_checking or lanes.opening or unstarted:
            return
        if self._shared.importing and self.spec and not (self.is_loaded or self._shared.retired):
            return
        if self._is_served_here:
            sleep = tuning.LONGEST_SLEEP if self.woken or lease else timedelta()
            if at:
                moment.has_come(at)
            if self.calls or self._to_list is not None or (at and at - now <= sleep):
                return
        elif self._to_list is not None:
            at = now
        lanes.put_back(lanes.ready.values())
        running = tuple(call.partition for call in self.calls.values() if call.lease and call.takes_a_slot)
        release = lease.release(running, has_backlog=bool(lanes)) if lease else None
        at = at if at and at - now <= tuning.LONGEST_DELAY else None
        if release or at:
            self._changing_lease = True
            moment.do(
                Leave(self.name, release, at, self._some_lanes(), bool(release) or not lanes.has_own_work)
            )
        lanes.due.forget(PRIORITY)
        lanes.has_own_work, lanes.due.centre = False, None
        self._lease, self._to_list, self._listed_for_probe, self.woken, self.busy_since = (
            None,
            None,
            False,
            False,
            None,
        )

    def _some_lanes(self) -> tuple[str, ...]:
        """The last to be learnt of, which the index is least likely to show."""
        return (*(self._to_list or ()), *(work.partition for work in self.lanes.due.works))[-MOST_LANES:]

    def _centre_on(self, centre: datetime | None) -> None:
        due = self.lanes.due
        due.centre = centre
        if due.more:
            due.forget(list(due.more))
            self._to_list = self._to_list or ()


def _places_to_open(spec: Spec) -> int:
    calls = 2 if spec.batch_size else 2 * spec.most_calls + 6
    if spec.interval:
        calls = min(calls, ceil(tuning.OPEN_AHEAD.total_seconds() / spec.interval) + (not spec.batch_size))
    return calls * (spec.batch_size or 1)
