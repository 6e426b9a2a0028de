"""When a consumer's lanes are listed, and which of them are opened."""

from collections.abc import Iterator
from itertools import islice
from math import ceil

from sursa_inbox.model.consumers.limits import places
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.lanes.lane import WorkKind
from sursa_inbox.model.messages import WakeUp
from sursa_inbox.scheduler import tuning
from sursa_inbox.scheduler.consumer import CALLS, COMMANDS, RETRIES, ConsumerWork
from sursa_inbox.scheduler.due_lanes import PRIORITY
from sursa_inbox.scheduler.instructions import ListLanes, OpenLanes, Send
from sursa_inbox.scheduler.moment import Moment


def plan_listing(consumer: ConsumerWork, moment: Moment) -> None:
    due, now = consumer.lanes.due, moment.now
    if consumer.listing:
        return
    lease = consumer.lease
    call_at = consumer.next_call_at(now) if lease and lease.has_unlisted else None
    if consumer.to_list is not None or (call_at and call_at <= now + tuning.LONGEST_SLEEP):
        due.more.clear()
        moment.do(ListLanes(consumer.name, (*(consumer.to_list or ()), *consumer.to_read), centre=due.centre))
        consumer.listing, consumer.to_list, consumer.to_read = True, None, ()
        if lease:
            lease.has_unlisted = False
        return
    if consumer.to_read:
        moment.do(ListLanes(consumer.name, consumer.to_read, kinds=()))
        consumer.listing, consumer.to_read = True, ()
        return
    wanted = (*COMMANDS, *CALLS) if consumer.may_call(now) and not consumer.state.breaker_open else COMMANDS
    low = max(tuning.PAGE // 2, consumer.spec.batch_size or 0 if consumer.spec else 0)
    short = [kind for kind in wanted if kind in due.more and due.count_due(kind, now) < low]
    if kinds := tuple(kind for kind in short if moment.has_come(due.more[kind])):
        due.more = {kind: at for kind, at in due.more.items() if kind not in kinds}
        moment.do(ListLanes(consumer.name, kinds=kinds, centre=due.centre))
        consumer.listing = True
        if consumer.shared.may_ask_for_help and not (consumer.needs_lease or consumer.has_asked_for_help):
            consumer.has_asked_for_help = True  # there is more than a page, and any invocation may take it
            moment.do(Send(WakeUp(consumer.name, hops=1)))


def plan_opening(consumer: ConsumerWork, moment: Moment) -> None:
    """Opens more lanes than can run at once, so that a call need not wait for its lanes to be read."""
    if consumer.changing_lease or len(consumer.lanes.opening) >= 3 * tuning.PAGE:
        return
    chosen = list(islice(_lanes_to_open(consumer, moment), tuning.PAGE))
    if chosen:
        moment.do(OpenLanes(consumer.name, tuple(chosen), with_commands=consumer.lease is not None))
        plan_opening(consumer, moment)


def _lanes_to_open(consumer: ConsumerWork, moment: Moment) -> Iterator[str]:
    lanes, now, spec = consumer.lanes, moment.now, consumer.spec
    while consumer.lease and now < consumer.lease.ends and (work := lanes.due.peek(COMMANDS, now)):
        lanes.open(work, now)
        yield work.partition
    call_at = consumer.next_call_at(now)
    if not (spec and call_at and consumer.may_call(now)):
        return
    if consumer.state.breaker_open:
        yield from _probe_to_open(consumer, moment) if moment.has_come(call_at) else ()
        return
    if consumer.lease and not moment.has_come(
        consumer.lease.next_start(spec.interval, now) - tuning.OPEN_AHEAD
    ):
        return
    kinds = RETRIES if (consumer.fills_at(now) or now) > now else CALLS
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


def _probe_to_open(consumer: ConsumerWork, moment: Moment) -> Iterator[str]:
    """The newest lane and a random one take turns."""
    assert consumer.lease is not None
    lanes, at_random = consumer.lanes, consumer.lease.probes % 2 == 1
    if consumer.probe or consumer.listing or consumer.calls or lanes.opening:
        return
    lanes.put_back(lanes.ready.values())
    if not consumer.listed_for_probe:
        consumer.listing = consumer.listed_for_probe = True
        page = tuning.PROBE_AMONG if at_random else tuning.PAGE // 10
        moment.do(ListLanes(consumer.name, kinds=(WorkKind.LIVE,), centre=moment.now, page=page))
    elif work := lanes.due.peek_probe(moment.now, consumer.shared.random if at_random else None):
        lanes.open(work, moment.now)
        consumer.probe = work.partition
        yield work.partition
    else:
        lanes.due.more.clear()


def _places_to_open(spec: Spec) -> int:
    calls = 2 if spec.batch_size else 2 * spec.most_calls + 6
    if spec.interval:
        calls = min(calls, ceil(tuning.OPEN_AHEAD.total_seconds() / spec.interval) + (not spec.batch_size))
    return calls * (spec.batch_size or 1)
