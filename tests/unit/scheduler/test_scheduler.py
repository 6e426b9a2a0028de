"""What the scheduler does in particular cases. Each is also held to every rule in `rules.py`."""

from random import Random

import pytest

from sursa_inbox.model.consumers.consumer_state import BREAKER_THRESHOLD
from sursa_inbox.model.lanes.lane import WorkKind
from sursa_inbox.model.lanes.work import Work
from sursa_inbox.model.messages import Notice, Received, Slot, WakeUp
from sursa_inbox.scheduler import instructions as do
from sursa_inbox.scheduler import news, tuning
from sursa_inbox.scheduler.scheduler import Scheduler
from tests.unit.scheduler.rules import checked, most_at_once
from tests.unit.scheduler.stage import START, app, at, elapsed
from tests.unit.scheduler.world import World


def starts(world, consumer=None):
    return [elapsed(call.started_at) for call in world.started(consumer)]


def wake_ups(world):
    return [elapsed(each.wake_at) for _, each in world.seen(do.Leave) if each.wake_at]


def with_backlog(consumer, lanes, events=1, **options):
    world = World(consumer, slot=Slot.WAKE_UPS, **options)
    world.backlog("app", lanes, events)
    return world


# New events


def test_a_quick_call_on_a_new_event_needs_no_backlog_and_no_poll():
    world = World(app())
    world.event("card")
    asked = [type(each) for _, each in checked(world).seen(do.Instruction)]
    assert asked == [do.ReadObjects, do.Claim, do.Start, do.Record, do.FileEvent]


def test_new_events_that_find_no_free_slot_wait_in_the_invocation():
    world = World(app(takes=2))
    events = [world.event(f"card{number}") for number in range(10)]
    assert most_at_once(checked(world).started()) == 5
    assert all(each.done for each in events) and not world.seen(do.OpenLanes)


@pytest.mark.parametrize("spacing", [0, 0.7, 3])
@pytest.mark.parametrize("objects", [1, 20])
def test_a_hanging_consumer_does_not_hold_back_a_healthy_ones_events(objects, spacing):
    world = World(app("hanging", takes=1000), app("healthy", takes=0.001), delay=0.002, seconds=120)
    events = [world.event(f"card{number % objects}", number * spacing) for number in range(8)]
    started = {call.events[0]: call.started_at for call in checked(world).started("healthy")}
    assert max((started[each] - each.stored_at).total_seconds() for each in events) < 0.5


def test_a_lane_that_is_thought_due_is_not_also_claimed_for_a_new_event():
    scheduler, spec = Scheduler(START, at(900), Random(0)), app().spec
    work = Work("app", "card", WorkKind.LIVE, START)
    scheduler.handle([news.MessagesCame((Received(Notice("card")),))], START)
    told = [
        news.ConsumersRead(START, {"app": spec}, loaded=frozenset({"app"})),
        news.LanesFiled((work,)),  # which another invocation then runs at once
        news.EventRead("card", None, (news.Candidate(work),)),
    ]
    asked = scheduler.handle(told, START).instructions
    assert sum(isinstance(each, do.OpenLanes | do.Claim) for each in asked) == 1


def test_a_failed_new_event_is_left_to_a_wake_up():
    world = World(app(fails=1))
    world.event("card")
    assert wake_ups(checked(world)) == [pytest.approx(5.1, abs=0.1)]


@pytest.mark.parametrize("limits", [{"size": 10}, {"timeout": 100}])
def test_an_invocation_for_new_events_leaves_batches_and_long_calls_to_a_wake_up(limits):
    world = World(app(**limits))
    world.event("card")
    assert not checked(world).calls and len(wake_ups(world)) == 1


@pytest.mark.parametrize(("limits", "calls", "woken"), [({}, 1, 0), ({"size": 10}, 0, 1)])
def test_an_event_that_comes_during_its_consumers_import_is_not_left_to_the_sweeper(limits, calls, woken):
    world = World(app(loaded=False, **limits), importing=True)
    world.event("card")
    assert (len(checked(world).calls), len(wake_ups(world))) == (calls, woken)


# Backlogs and limits


@pytest.mark.parametrize(("concurrency", "most"), [(None, 5), (1, 1), (16, 16)])
def test_a_backlog_of_several_pages_is_run_with_all_the_calls_allowed(concurrency, most):
    world = checked(with_backlog(app(concurrency=concurrency, takes=0.5), 250))
    assert (len(world.started()), most_at_once(world.started())) == (250, most)
    helpers = [each.message for _, each in world.seen(do.Send)]
    assert helpers == ([] if concurrency else [WakeUp("app", hops=1)])


def test_a_rate_is_used_in_full():
    times = starts(checked(with_backlog(app(interval=1 / 3), 31)))
    assert 10 <= times[-1] - times[0] < 10.6


def test_a_rate_counts_from_the_last_holders_call():
    [time] = starts(checked(with_backlog(app(interval=5, last_call_at=at(-2)), 1)))
    assert 3 <= time < 3.2


def test_paced_calls_stop_where_the_next_holder_would_go_on_after_a_crash():
    world = with_backlog(app(interval=1), 20)
    world.delays = {do.KeepLease: 14}
    times = starts(checked(world))
    assert len(times) == 20 and not [each for each in times if 10 < each < 15]


def test_the_last_holders_running_call_counts_towards_the_concurrency():
    [time] = starts(checked(with_backlog(app(concurrency=1, inherited_until=3), 1)))
    assert 3 <= time < 4.2


def test_a_long_gap_is_left_to_a_wake_up():
    world = checked(with_backlog(app(interval=60), 2))
    assert len(starts(world)) == 1 and wake_ups(world) == [pytest.approx(61.3, abs=0.2)]


def test_a_consumer_whose_lease_is_held_elsewhere_is_left_to_the_holder():
    world = checked(with_backlog(app(concurrency=2, leased_elsewhere=True), 2))
    assert [each.lanes for _, each in world.seen(do.TakeLease)] == [("old0", "old1")]
    assert not world.calls


@pytest.mark.parametrize("takes", [0.2, 0.32])
def test_a_hold_of_the_whole_consumer_stops_the_next_paced_call(takes):
    world = with_backlog(app(interval=1 / 3, takes=takes, holds_for=30), 10)
    world.delays = {do.Record: 0.5}
    assert len(starts(checked(world))) == 1
    assert wake_ups(world) == [pytest.approx(30.3, abs=0.2)]


def test_a_reading_from_before_a_hold_does_not_end_it():
    world = with_backlog(app(takes=0.2, holds_for=30), 1)
    world.backlog("app", 1, when=0, due=0.1, prefix="next")
    world.delays = {do.Claim: 0.3, do.OpenLanes: 0.01}
    world.at(0.2, lambda: world.delays.update({do.Claim: 0.6}))
    world.at(0.05, lambda: world.delays.update({do.OpenLanes: 0.2}))
    assert len(starts(checked(world))) == 1


def test_a_pause_stops_a_backlog_and_leaves_no_wake_up():
    world = with_backlog(app(takes=1), 50)
    world.change("app", 1.5, paused=True)
    assert len(starts(checked(world))) == 10 and not wake_ups(world)


def test_a_probe_that_succeeds_lets_the_backlog_run():
    world = with_backlog(app(), 20)
    world.change("app", 0, failing_objects=BREAKER_THRESHOLD)
    probe, *rest = checked(world).started()
    assert len(rest) == 19 and rest[0].started_at > probe.replied_at


def test_a_probe_that_fails_is_the_only_call():
    world = with_backlog(app(fails=1), 20)
    world.change("app", 0, failing_objects=BREAKER_THRESHOLD)
    assert len(starts(checked(world))) == 1 and wake_ups(world) == [pytest.approx(15, abs=0.2)]


# Batches


def test_a_batch_waits_to_fill_and_no_longer_than_its_wait():
    assert starts(checked(with_backlog(app(size=10, wait=3), 4))) == [pytest.approx(3, abs=0.1)]
    assert starts(checked(with_backlog(app(size=10, wait=3), 10))) == [pytest.approx(0, abs=0.1)]


def test_a_backlog_runs_in_full_batches():
    world = checked(with_backlog(app(size=100), 250, 2))
    assert [len(call.events) for call in world.started()] == [100] * 5


@pytest.mark.parametrize(("memory", "most"), [(2**31, 5), (2**29, 3), (2**27, 1)])
def test_batches_cut_short_by_bytes_run_side_by_side_as_far_as_memory_allows(memory, most):
    world = checked(with_backlog(app(size=100, body=2_000_000, takes=2), 30, memory=memory))
    assert [len(call.events) for call in world.started()] == [3] * 10
    assert most_at_once(world.started()) == most


# A call's lease, and its reading


def test_a_long_call_outlives_its_first_lease():
    assert [call.succeeded for call in checked(with_backlog(app(timeout=300, takes=200), 1)).calls] == [True]


def test_a_call_is_stopped_in_time_while_its_renewal_hangs():
    world = with_backlog(app(timeout=300, takes=200), 1)
    world.delays = {do.Renew: 70}
    call = checked(world).calls[0]
    assert call.replied_at - call.claimed_at == at(50) - at(0)


def test_after_a_slow_claim_the_events_are_read_again():
    world = with_backlog(app(), 1)
    world.delays = {do.Claim: 2}
    assert len(checked(world).seen(do.Recheck)) == len(starts(world)) == 1


def test_a_batch_that_cannot_be_read_again_in_time_is_split():
    world = with_backlog(app(size=10), 10)
    world.delays = {do.Claim: 2, do.Recheck: 2}
    world.at(4, world.delays.clear)
    assert [each.split for _, each in checked(world).seen(do.Record)] == [True, False]


# Polling and retiring


def test_a_slow_call_frees_its_message_and_its_slot_serves_the_queue():
    world = World(app(takes=5))
    world.event("first")
    world.event("second", 2)
    assert starts(checked(world))[1] < 2.1
    assert elapsed(world.seen(do.Delete)[0][0]) < 0.6


def test_polling_stops_when_no_call_is_overdue():
    world = World(app(takes=0.8))
    world.event("slow")
    world.at(0.9, lambda: setattr(world.apps["app"], "takes", 0.2))
    for number in range(30):
        world.event(f"quick{number}", 1 + number / 10)
    assert elapsed(checked(world).now) < 1.5


def test_a_backlog_that_has_ended_does_not_make_later_work_overdue():
    world = World(app(takes=0.8))
    world.backlog("app", 1)
    world.delays = {news.CallEnded: 0}  # it comes together with the lanes
    world.at(0.9, lambda: setattr(world.apps["app"], "takes", 0.2))
    for number in range(30):
        world.event(f"quick{number}", 1 + number / 10)
    assert elapsed(checked(world).now) < 1.5


def test_an_invocation_retires_at_a_random_age_and_passes_its_backlog_on():
    worlds = [checked(with_backlog(app(takes=10), 90, seed=seed, seconds=145)) for seed in range(5)]
    ages = [elapsed(world.seen(do.Leave)[0][0]) for world in worlds]
    assert len(set(ages)) == 5 and 60 <= min(ages) < max(ages) <= 100
    assert all(len(wake_ups(world)) >= 1 for world in worlds)


def test_an_outdated_invocation_files_its_events_and_wakes_the_new_code():
    world = World(app())
    world.deploy(0)
    event = world.event("card")
    assert not checked(world).calls and event.filed_at and len(wake_ups(world)) == 1


@pytest.mark.parametrize(("hops", "passed_on"), [(0, [WakeUp("other")]), (tuning.MOST_HOPS, [])])
def test_an_outdated_invocation_in_a_long_call_forwards_wake_ups_that_have_no_slot(hops, passed_on):
    world = World(app(takes=20), app("other"), slot=Slot.WAKE_UPS, hops=hops)
    world.backlog("app", 1)
    world.deploy(1)
    world.backlog("other", 1, when=2)
    world.backlog("other", 1, when=5, prefix="later")
    assert [each.message for _, one in checked(world).seen(do.Forward) for each in one.messages] == passed_on
    assert not starts(world, "other")


def test_events_for_which_no_time_is_left_go_on_in_a_notice():
    world = World(app(), seconds=16, delay=0.3, hops=2)
    for _ in range(10):
        world.event("card")
    assert [each.message for _, each in checked(world).seen(do.Send)] == [Notice("card", hops=3)]
