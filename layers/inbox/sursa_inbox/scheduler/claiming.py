"""When a consumer has room for another call, and what that call claims."""

from datetime import datetime

from sursa_inbox.model.consumers.consumer_state import PROBE_EVERY
from sursa_inbox.model.consumers.spec import LARGEST_BATCH_BYTES, Spec
from sursa_inbox.model.lanes.lane import UNTRIED
from sursa_inbox.scheduler import tuning
from sursa_inbox.scheduler.batching import next_call
from sursa_inbox.scheduler.calls import NOT_STARTED, Call
from sursa_inbox.scheduler.consumer import ConsumerWork
from sursa_inbox.scheduler.instructions import Claim
from sursa_inbox.scheduler.moment import Moment
from sursa_inbox.scheduler.news import Candidate
from sursa_inbox.scheduler.opening import plan_opening


def plan_claims(consumer: ConsumerWork, moment: Moment) -> None:
    lanes, spec, now = consumer.lanes, consumer.spec, moment.now
    if not (spec and (consumer.offers or lanes.ready) and consumer.may_call(now)):
        return
    if consumer.state.breaker_open:
        probe = lanes.ready.get(consumer.probe or "")
        lanes.put_back(each for each in lanes.ready.values() if each is not probe)
        if probe and _has_room(consumer, spec, moment):
            _claim(consumer, spec, [(probe, 1)], moment, probe_of=probe.work.due)
        return
    while (consumer.offers or lanes.ready) and _has_room(consumer, spec, moment):
        more_coming = (
            bool(lanes.opening)
            or consumer.listing
            or any(not c.takes_a_slot for c in consumer.calls.values())
        )
        if not more_coming and (consumer.fills_at(now) or now) > now:  # the index had promised more events
            lanes.put_back(each for each in lanes.ready.values() if each.work.kind in UNTRIED)
        candidates = [*lanes.ready.values(), *(offer for offer, _ in consumer.offers.values())]
        if not (
            chosen := candidates
            and next_call(spec, candidates, more_coming=more_coming, centre=lanes.due.centre)
        ):
            return
        _claim(consumer, spec, chosen, moment)
        if lanes.due:
            plan_opening(consumer, moment)


def _has_room(consumer: ConsumerWork, spec: Spec, moment: Moment) -> bool:
    taken = sum(call.takes_a_slot for call in consumer.calls.values())
    if taken and (consumer.shared.calls_left <= 0 or consumer.shared.bytes_left <= 0):
        return False
    if not (consumer.lease and consumer.needs_lease):
        return taken < spec.most_calls
    ahead = sum(call.phase in NOT_STARTED for call in consumer.calls.values())
    start = consumer.lease.next_start(spec.interval, moment.now, ahead)
    is_free = taken + consumer.lease.inherited_calls < spec.most_calls
    is_covered = consumer.lease.covers(spec.interval, start + tuning.FRESH_FOR)
    if ahead and start - tuning.CLAIM_AHEAD > moment.now >= consumer.lease.next_start(
        spec.interval, moment.now
    ):
        return False  # it waits for the call ahead to start, and not for a time
    return is_free and moment.has_come(start - tuning.CLAIM_AHEAD) and is_covered


def _claim(
    consumer: ConsumerWork,
    spec: Spec,
    chosen: list[tuple[Candidate, int]],
    moment: Moment,
    probe_of: datetime | None = None,
) -> None:
    shared, first, now = consumer.shared, chosen[0][0], moment.now
    for lane, _ in chosen:
        consumer.lanes.take(lane.work, now)
    size = LARGEST_BATCH_BYTES if spec.batch_size or first.is_large else 0
    for_offer = consumer.offers.pop(first.work.partition, None) is not None
    lease = consumer.lease if consumer.needs_lease else None
    if lease and probe_of:
        lease.next_probe_at, lease.probes = now + PROBE_EVERY, lease.probes + 1
        consumer.probe, consumer.listed_for_probe = None, False
    shared.last_call += 1
    shared.calls_left, shared.bytes_left = shared.calls_left - 1, shared.bytes_left - size
    consumer.calls[shared.last_call] = Call(spec, first.work.partition, now, size, lease, for_offer, probe_of)
    moment.do(Claim(shared.last_call, spec, tuple(chosen), probe_of is not None))
