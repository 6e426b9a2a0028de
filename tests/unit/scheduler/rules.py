"""What must hold of every invocation. Each rule reads the record of one that has ended."""

from collections import Counter, defaultdict
from datetime import timedelta
from itertools import pairwise

from sursa_inbox.model.consumers.consumer_state import PROBE_EVERY, ConsumerState
from sursa_inbox.model.consumers.spec import LARGEST_BATCH_BYTES
from sursa_inbox.model.messages import Notice, WakeUp
from sursa_inbox.scheduler import instructions as do
from sursa_inbox.scheduler import news, tuning
from tests.unit.scheduler.stage import START

RULES = []
POLLING = (do.Receive, do.Delete, do.Forward, news.MessagesCame, news.MessagesDeleted)


def rule(function):
    RULES.append(function)
    return function


def checked(world):
    world.run()
    for each in RULES:
        each(world)
    return world


def most_at_once(calls, weigh=lambda call: 1):
    steps = [(each.started_at, weigh(each)) for each in calls]
    steps += [(each.replied_at, -weigh(each)) for each in calls]
    most = running = 0
    for _, step in sorted(steps):
        running += step
        most = max(most, running)
    return most


def with_states(world, *kinds):
    """Each with the consumers' states by the latest reading so far."""
    read = news.ConsumersRead(START)
    for time, each in world.seen(news.ConsumersRead, *kinds):
        if not isinstance(each, news.ConsumersRead):
            yield time, each, read.states
        elif each.at >= read.at:
            read = each


def kept(world):
    """The messages that it has received and not forwarded, by receipt."""
    forwarded = {each.receipt for _, forward in world.seen(do.Forward) for each in forward.messages}
    return {receipt: each for receipt, each in world.received.items() if receipt not in forwarded}


@rule
def it_ends_in_time_with_nothing_under_way(world):
    seen = Counter(type(each) for _, each in world.log)
    assert seen[do.Receive] == seen[news.MessagesCame] - 1
    assert seen[do.Delete] == seen[news.MessagesDeleted]
    assert seen[do.Claim] == seen[news.CallEnded]
    assert seen[do.ListLanes] == seen[news.LanesListed]
    assert seen[do.Leave] == seen[news.Left]
    assert seen[do.FinishImports] == seen[news.ImportsEnded]
    assert not world.leases and not any(lane.leased_until for lane in world.lanes.values())
    assert world.now < world.deadline or do.Renew in world.delays


@rule
def every_event_is_filed_or_passed_on(world):
    sent = {each.message.partition for _, each in world.seen(do.Send) if isinstance(each.message, Notice)}
    noticed = Counter(each.partition for each, _, _ in kept(world).values() if isinstance(each, Notice))
    filed = Counter(each.partition for each in world.events if each.filed_at)
    assert set(noticed - filed) <= sent


@rule
def every_due_lane_is_run_or_left_to_a_wake_up(world):
    """Or to the sweeper, if no wake-up could wait so long."""
    last_wake_up = {each.consumer: time for time, each in world.seen(do.Leave) if each.wake_at}
    last_wake_up |= {
        each.consumer: max(time, last_wake_up.get(each.consumer, time))
        for time, each in world.seen(news.LeaseNotHeld)
    }
    woken = {
        message.consumer: time for message, time, _ in kept(world).values() if isinstance(message, WakeUp)
    }
    for lane in (each for each in world.lanes.values() if each.work):
        app, work = world.apps[lane.consumer], lane.work
        was_woken = lane.consumer in woken and lane.events and lane.events[0].filed_at <= woken[lane.consumer]
        known_at = lane.known_at or (woken[lane.consumer] if was_woken else None)
        never_fits = START + timedelta(seconds=app.spec.timeout) >= world.deadline - tuning.RESERVE
        if not known_at or (not lane.has_command and (app.state.paused or not app.loaded or never_fits)):
            continue
        due = max(work.due + timedelta(seconds=app.spec.batch_wait), app.state.held_until or START)
        if due - known_at < tuning.LONGEST_DELAY and not (
            world.faults and world.now - known_at > PROBE_EVERY
        ):
            assert last_wake_up.get(lane.consumer, START - PROBE_EVERY) >= known_at, lane


@rule
def no_lane_is_in_two_calls(world):
    out = set()
    for _, each in world.seen(do.Claim, do.OpenLanes, news.LanesReturned):
        match each:
            case news.LanesReturned(consumer, ready, closed):
                out -= {(consumer, lane.partition) for lane in (*(lane.work for lane in ready), *closed)}
                continue
            case do.Claim():
                lanes = [(each.spec.name, lane.work.partition) for lane, _ in each.lanes]
            case do.OpenLanes():
                lanes = [(each.consumer, partition) for partition in each.partitions]
        assert out.isdisjoint(lanes) and len(set(lanes)) == len(lanes)
        out.update(lanes)


@rule
def a_consumer_keeps_to_its_concurrency_and_batch_size(world):
    for name, app in world.apps.items():
        calls = world.started(name)
        assert most_at_once(calls) <= app.spec.most_calls
        assert all(len(each.events) <= (app.spec.batch_size or 1) for each in calls)
        if app.spec.has_limits:
            early = [
                each for each in calls if (each.started_at - START).total_seconds() < app.inherited_until
            ]
            assert most_at_once(early) < app.spec.most_calls


@rule
def a_consumer_keeps_to_its_rate(world):
    for name in (name for name, spec in world.specs.items() if spec.interval):
        for first, second in pairwise(world.started(name)):
            assert (second.started_at - first.started_at).total_seconds() >= world.specs[name].interval


@rule
def limits_and_commands_need_the_consumers_lease(world):
    held = {}
    for _, each in world.log:
        match each:
            case news.LeaseHeld():
                held[each.consumer] = each
            case news.LeaseNotHeld(consumer, may_be_kept=False) | do.Leave(consumer):
                held.pop(consumer, None)
            case do.OpenLanes(with_commands=True):
                assert each.consumer in held
            case do.Start(call) if call.spec.has_limits:
                assert each.stop_at < held[call.spec.name].ends
                assert not call.spec.interval or each.not_after < held[call.spec.name].paced_until


@rule
def nothing_starts_after_a_known_pause_or_hold(world):
    holds = defaultdict(ConsumerState)
    for time, each, states in with_states(world, news.HoldAsked, do.Start):
        match each:
            case news.HoldAsked():
                holds[each.consumer] = holds[each.consumer].held(each.until)
            case do.Start(call):
                state = states[call.spec.name].held(holds[call.spec.name].held_until)
                assert not state.paused and not state.is_held(time)


@rule
def an_open_breaker_lets_only_single_probes_through(world):
    probed_at, started = {}, {call.number for call in world.started()}
    for time, each, states in with_states(world, do.Claim, news.LeaseNotHeld):
        if isinstance(each, news.LeaseNotHeld):  # the time of its last probe is lost with it
            probed_at.pop(each.consumer, None)
        elif states[name := each.spec.name].breaker_open:
            assert [places for _, places in each.lanes] == [1]
            assert time - probed_at.get(name, time - PROBE_EVERY) >= PROBE_EVERY
            probed_at |= {name: time} if each.call in started else {}


@rule
def nothing_starts_on_an_old_reading(world):
    for call in (each for each in world.calls if each.asked_at):
        assert call.asked_at - call.read_at <= tuning.FRESH_FOR


@rule
def nothing_starts_without_time_for_its_timeout(world):
    for call in (each for each in world.calls if each.asked_at):
        assert call.asked_at + timedelta(seconds=call.spec.timeout) <= world.deadline - tuning.RESERVE


@rule
def a_call_is_stopped_before_its_lanes_lease_ends(world):
    ends = {}
    for _, each in world.seen(news.Claimed, news.Renewed, do.Start, do.Extend):
        if isinstance(each, news.Claimed | news.Renewed):
            ends[each.call] = each.lease_ends or ends[each.call]
        else:
            assert each.stop_at < ends[each.handle.number]


@rule
def bodies_in_flight_fit_in_memory(world):
    """One call may go over, and so may each consumer's only one."""
    allowed = world.options.get("memory", 2**30) * tuning.BODY_SHARE_OF_MEMORY
    largest = [call.size for call in world.calls if call.size] or [0]
    over = min(max(largest), LARGEST_BATCH_BYTES) * len(world.apps)
    assert most_at_once(world.started(), lambda call: call.size) <= allowed + over


@rule
def it_polls_only_while_work_is_overdue(world):
    last = max((time for time, each in world.log if not isinstance(each, POLLING)), default=START)
    assert all(START + tuning.OVERDUE <= time <= last for time, _ in world.seen(do.Receive))


@rule
def a_message_is_deleted_once_and_only_after_it_is_dealt_with(world):
    unread, deleted, its_own = defaultdict(set), [], set(kept(world))
    for _, each in world.log:
        match each:
            case news.MessagesCame():
                for received in (one for one in each.messages if isinstance(one.message, Notice)):
                    unread[received.message.partition].add(received.receipt)
            case news.EventRead(partition) | news.ObjectDone(partition) | do.Send(Notice(partition)):
                unread.pop(partition, None)
            case do.Delete():
                assert not its_own.intersection(each.receipts, set().union(*unread.values()))
                assert len(each.receipts) <= 10
                deleted += each.receipts
    assert len(deleted) == len(set(deleted))
    assert {receipt for receipt, (_, _, polled) in world.received.items() if polled} <= set(deleted)


@rule
def an_outdated_invocation_takes_no_more_work(world):
    outdated = False
    for _, each in world.log:
        outdated |= isinstance(each, news.ConsumersRead) and each.outdated
        if outdated:
            assert not isinstance(each, do.Claim | do.Start | do.TakeLease)
            assert not isinstance(each, do.Receive) or each.seconds == 0
