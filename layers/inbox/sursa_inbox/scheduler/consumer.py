"""What an invocation knows of one consumer: its offers, lanes, calls and lease, and what it may do."""

from dataclasses import dataclass, replace
from datetime import datetime
from random import Random

from sursa_inbox.model.consumers.consumer_state import ConsumerState
from sursa_inbox.model.consumers.limits import fills_at
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.lanes.lane import UNTRIED, WorkKind
from sursa_inbox.model.lanes.work import Work
from sursa_inbox.scheduler import news, tuning
from sursa_inbox.scheduler.calls import Call
from sursa_inbox.scheduler.due_lanes import PRIORITY
from sursa_inbox.scheduler.lanes import Lanes
from sursa_inbox.scheduler.lease import ConsumerLease
from sursa_inbox.scheduler.moment import LONG_AGO
from sursa_inbox.scheduler.news import Candidate

COMMANDS = (WorkKind.COMMAND,)
RETRIES = (WorkKind.RETRY, WorkKind.TIMER)  # these wait for no batch to fill
CALLS = (WorkKind.LIVE, *RETRIES, WorkKind.BULK)


@dataclass(slots=True)
class Shared:
    """What an invocation's consumers share."""

    random: Random
    calls_left: int
    bytes_left: float
    may_ask_for_help: bool  # by a wake-up, so that another invocation shares a long backlog
    retired: bool = False  # it starts nothing more
    importing: bool = False
    last_call: int = 0  # its number


class ConsumerWork:
    def __init__(self, name: str, shared: Shared) -> None:
        self.name, self.shared = name, shared
        self.spec: Spec | None = None
        self.is_loaded = False
        self.woken = False  # by a message, and not only by an event that this invocation has filed
        self.busy_since: datetime | None = None
        self.lanes = Lanes()
        self.offers: dict[str, tuple[Candidate, datetime]] = {}  # each with when it was made
        self.given_back: list[str] = []  # the partitions of offers that it will not run
        self.calls: dict[int, Call] = {}
        self.state = ConsumerState()
        self._own_hold: datetime | None = None  # asked for by a call of this invocation
        self._holders: set[int] = set()  # the calls that have asked, and are not recorded yet
        self._recorded_at = LONG_AGO  # of the last of those
        self.attended_at = LONG_AGO
        self.lease: ConsumerLease | None = None
        self.changing_lease = False  # it is being taken or given up
        self._filed_meanwhile: list[Work] = []  # while the lease changes, so its holder was not told
        self.to_read: tuple[str, ...] = ()  # the lanes that others have named to the lease's holder
        self.to_list: tuple[str, ...] | None = None  # a listing is owed, with these lanes by name
        self.listing = self.listed_for_probe = self.has_asked_for_help = False
        self.probe: str | None = None  # the partition of the lane that is open to probe the breaker

    @property
    def is_idle(self) -> bool:
        waits = self.lease or self.changing_lease or self.listing or self.owes_listing
        return not (waits or self.calls or self.offers or self.lanes)

    @property
    def owes_listing(self) -> bool:
        return self.to_list is not None or bool(self.to_read)

    def let_go(self) -> None:
        """Forget its lease and its due lanes. Calls that are under way go on."""
        self.lanes.due.forget(PRIORITY)
        self.lanes.has_own_work, self.lanes.due.centre = False, None
        self.lease, self.to_list, self.to_read, self.listed_for_probe = None, None, (), False
        self.rest()

    def rest(self) -> None:
        self.busy_since, self.woken = None, False

    # News

    def read(self, spec: Spec | None, state: ConsumerState, at: datetime, *, is_loaded: bool) -> None:
        self.spec, self.is_loaded = spec, is_loaded
        if at > self._recorded_at and not self._holders:
            self._own_hold = None  # the table has it by now, unless an operator has ended it
        self.state = state.held(self._own_hold)
        self.probe = self.probe if state.breaker_open else None

    def wake(self, lanes: tuple[str, ...]) -> None:
        self.woken, self.to_list = True, (*(self.to_list or ()), *lanes)

    def offer(self, offer: Candidate, now: datetime) -> bool:
        """Whether it takes the offer."""
        partition = offer.work.partition
        if not self.takes_offers(now) or len(self.offers) >= tuning.MOST_OFFERS or partition in self.lanes:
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

    def filed(self, work: Work) -> None:
        self.lanes.filed(work)
        self._filed_meanwhile += [work] if self.changing_lease else []

    def listed(self, listed: news.LanesListed) -> None:
        self.listing = False
        self.lanes.listed(listed.works)
        self.lanes.due.more.update(listed.more)

    def returned(self, returned: news.LanesReturned, now: datetime) -> None:
        awaited = {call.partition for call in self.calls.values() if call.for_offer}
        closed = tuple(
            replace(each, work=None, failed=False) if each.partition in awaited else each
            for each in returned.closed
        )
        self.lanes.returned(replace(returned, closed=closed), now)
        if any(each.partition == self.probe for each in closed):
            self.probe = None
        if (
            any(each.was_taken for each in closed)
            and self.lanes.due.more
            and self.shared.random.random() < 0.5
        ):
            # Another invocation works here too, so one of the two turns to the other end of the backlog.
            self._centre_on(None if self.lanes.due.centre else now)

    def hold(self, call: int, until: datetime) -> None:
        self.state = self.state.held(until)
        self._own_hold = max(until, self._own_hold or until)
        self._holders.add(call)

    def ended(self, ended: news.CallEnded, now: datetime) -> Call:
        call = self.calls.pop(ended.call)
        if ended.call in self._holders:
            self._holders.remove(ended.call)
            self._recorded_at = now
        if call.probe_of and ended.succeeded:
            self._centre_on(call.probe_of)  # its neighbours came at the same time, and are likeliest to work
            self.to_list = self.to_list or ()
        elif call.probe_of and call.lease and not ended.called:
            call.lease.next_probe_at = None
        return call

    def lease_held(self, held: news.LeaseHeld, now: datetime) -> None:
        if self.lease:
            self.lease.checked(held, now)
        else:
            self.lease, self.changing_lease = ConsumerLease.taken(held, now), False
            self.lease.has_unlisted, self._filed_meanwhile = held.has_backlog and not self.woken, []
        if held.must_list:
            self.to_list = (*(self.to_list or ()), *held.requests)
        else:
            self.to_read += held.requests

    def lease_not_held(self, refusal: news.LeaseNotHeld, now: datetime) -> None:
        if self.lease and refusal.may_be_kept and now < self.lease.ends:
            return self.lease.checked(None, now)
        if self.lease:
            self.lease.ends = min(self.lease.ends, now)  # which stops its calls
        self.lease, self.changing_lease = None, False
        self.lanes.put_back(self.lanes.ready.values() if self.needs_lease else ())
        self.lanes.due.forget(PRIORITY if self.needs_lease else COMMANDS)  # they are the holder's
        while self._filed_meanwhile:
            self.lanes.filed(self._filed_meanwhile.pop())
        return None

    def left(self, left: news.Left) -> None:
        self.changing_lease, self._filed_meanwhile = False, []
        for call in self.calls.values() if left.handed_over else ():
            call.lease = None

    # What may run

    @property
    def needs_lease(self) -> bool:
        return self.spec is not None and (self.spec.has_limits or self.state.breaker_open)

    @property
    def is_served_here(self) -> bool:
        """Long calls are kept out of the FIFO queue's slots, and a batch should gather more than one invocation's."""
        fits = self.spec is not None and self.spec.fits_beside_new_events
        return not self.shared.retired and (self.woken or fits)

    def may_call(self, now: datetime) -> bool:
        is_allowed = self.is_loaded and not self.state.paused and not self.state.is_held(now)
        return is_allowed and self.is_served_here and (self.lease is not None or not self.needs_lease)

    def takes_offers(self, now: datetime) -> bool:
        return self.may_call(now) and not self.needs_lease

    def fills_at(self, now: datetime) -> datetime | None:
        """When the untried lanes may run, if they wait for a batch to fill."""
        if self.spec is None or not self.spec.batch_wait or not self.is_served_here:
            return None
        lanes = self.lanes
        return fills_at(
            self.spec,
            (*lanes.opening.values(), *(c.work for c in lanes.ready.values()), *lanes.due.works),
            now,
        )

    def next_call_at(self, now: datetime) -> datetime | None:
        """None if it has no work, or must wait for an operator or a deploy."""
        due = self.lanes.due
        if not self.is_loaded and not self.shared.retired:
            return None  # the sweeper tries again each minute
        times = (
            [now]
            if self.lanes.ready
            else [due.first_due(RETRIES), self.fills_at(now) or due.first_due(UNTRIED)]
        )
        at = min(filter(None, times), default=None)
        if at and self.lease and self.spec:
            probe_at = self.lease.next_probe_at if self.state.breaker_open else None
            at = max(at, self.lease.next_start(self.spec.interval, now), probe_at or at)
        return at and self.state.first_call_at(at)

    def _centre_on(self, centre: datetime | None) -> None:
        due = self.lanes.due
        due.centre = centre
        if due.more:
            due.forget(list(due.more))
            self.to_list = self.to_list or ()
