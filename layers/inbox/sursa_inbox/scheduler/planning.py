"""One round for one consumer, from its offers to the moment at which the invocation leaves it."""

from datetime import timedelta

from sursa_inbox.model.consumers.schedule import ATTEND_EVERY, MOST_REQUESTS
from sursa_inbox.model.messages import MOST_LANES
from sursa_inbox.scheduler import tuning
from sursa_inbox.scheduler.calls import NOT_STARTED, Phase
from sursa_inbox.scheduler.claiming import plan_claims
from sursa_inbox.scheduler.consumer import CALLS, COMMANDS, ConsumerWork
from sursa_inbox.scheduler.instructions import Attend, Leave, TakeLease
from sursa_inbox.scheduler.moment import Moment
from sursa_inbox.scheduler.opening import plan_listing, plan_opening


def plan(consumer: ConsumerWork, moment: Moment) -> None:
    now = moment.now
    consumer.busy_since = consumer.busy_since or (now if consumer.lanes.due or consumer.lease else None)
    if not consumer.may_call(now):
        consumer.lanes.put_back(consumer.lanes.ready.values())
        consumer.probe = consumer.probe if consumer.probe in consumer.lanes.opening else None
    _plan_offers(consumer, moment)
    _plan_calls(consumer, moment)
    if (
        consumer.is_served_here
        and not consumer.changing_lease
        and (consumer.lanes.due or consumer.owes_listing)
    ):
        plan_listing(consumer, moment)
        _plan_lease(consumer, moment)
        plan_opening(consumer, moment)
    plan_claims(consumer, moment)
    _plan_leaving(consumer, moment)
    if consumer.lease:
        consumer.lease.plan_check(consumer.name, consumer.spec.interval if consumer.spec else None, moment)
    else:
        _plan_attendance(consumer, moment)


def _plan_attendance(consumer: ConsumerWork, moment: Moment) -> None:
    due = consumer.lanes.due.first_due(CALLS) if consumer.calls else None
    if due and moment.has_come(max(due, consumer.attended_at) + ATTEND_EVERY):
        consumer.attended_at = moment.now
        moment.do(Attend(consumer.name))


def _plan_offers(consumer: ConsumerWork, moment: Moment) -> None:
    for partition, (_, made_at) in list(consumer.offers.items()):
        if not consumer.takes_offers(moment.now) or moment.has_come(made_at + tuning.LONGEST_OFFER):
            consumer.abandon(partition)
            consumer.given_back.append(partition)


def _plan_calls(consumer: ConsumerWork, moment: Moment) -> None:
    is_next = not any(call.phase is Phase.STARTING for call in consumer.calls.values())
    for call in consumer.calls.values():
        is_wanted = (
            call.phase is Phase.CLAIMED and consumer.may_call(moment.now) and call.spec == consumer.spec
        )
        is_wanted &= call.probe_of is not None or not consumer.state.breaker_open
        call.plan(moment, is_wanted=is_wanted and call.lease in (None, consumer.lease), is_next=is_next)
        is_next &= call.phase not in (Phase.CLAIMED, Phase.RECHECKING, Phase.STARTING)


def _plan_lease(consumer: ConsumerWork, moment: Moment) -> None:
    if consumer.lease or consumer.listing:
        return
    call_at = consumer.next_call_at(moment.now) if consumer.needs_lease else None
    at = min(filter(None, (call_at, consumer.lanes.due.first_due(COMMANDS))), default=None)
    if at and moment.has_come(at):
        consumer.changing_lease = True
        moment.do(
            TakeLease(consumer.name, _some_lanes(consumer), consumer.spec.interval if consumer.spec else None)
        )


def _plan_leaving(consumer: ConsumerWork, moment: Moment) -> None:
    """With nothing to do soon, it gives up the lease, and leaves the rest to a wake-up."""
    lanes, now, lease = consumer.lanes, moment.now, consumer.lease
    if not (lanes.due or lease or consumer.owes_listing):
        if not (lanes or consumer.listing or consumer.changing_lease):
            consumer.rest()
        return
    at = min(filter(None, (consumer.next_call_at(now), lanes.due.first_due(COMMANDS))), default=None)
    is_checking = lease is not None and lease.check_at is None
    unstarted = any(call.phase in NOT_STARTED for call in consumer.calls.values())
    if consumer.changing_lease or consumer.listing or is_checking or lanes.opening or unstarted:
        return
    if consumer.shared.importing and consumer.spec and not (consumer.is_loaded or consumer.shared.retired):
        return
    if consumer.is_served_here:
        sleep = tuning.LONGEST_SLEEP if consumer.woken or lease else timedelta()
        if at:
            moment.has_come(at)
        if consumer.calls or consumer.owes_listing or (at and at - now <= sleep):
            return
    elif consumer.owes_listing:
        at = now
    lanes.put_back(lanes.ready.values())
    running = tuple(call.partition for call in consumer.calls.values() if call.lease and call.takes_a_slot)
    release = lease.release(running, has_backlog=bool(lanes)) if lease else None
    at = at if at and at - now <= tuning.LONGEST_DELAY else None
    if release or at:
        consumer.changing_lease = True
        # Each named lane costs a read, and by the time of a later wake-up the index has nearly all.
        named = _some_lanes(consumer)[-MOST_REQUESTS if at and at > now + tuning.INDEX_LAG else 0 :]
        listed_from = now + tuning.INDEX_LAG if lanes.has_own_work and not release else now
        moment.do(Leave(consumer.name, release, at, named, listed_from))
    consumer.let_go()


def _some_lanes(consumer: ConsumerWork) -> tuple[str, ...]:
    """The last to be learnt of, which the index is least likely to show."""
    return (
        *(consumer.to_list or ()),
        *consumer.to_read,
        *(work.partition for work in consumer.lanes.due.works),
    )[-MOST_LANES:]
