"""`rate`, `concurrency` and a wait for the whole consumer, with the functions side by side in virtual time."""

from datetime import timedelta
from itertools import pairwise

import pytest

from sursa_inbox import RetryLater, clock
from tests.support.timed import Timed, send
from tests.support.world import Killed

pytestmark = pytest.mark.in_memory


def objects(count):
    return [f"c{number}" for number in range(count)]


def gaps(consumer):
    return [later[0] - earlier[0] for earlier, later in pairwise(consumer.spans)]


def most_at_once(consumer):
    return max(sum(start <= at < end for start, end in consumer.spans) for at, _ in consumer.spans)


@pytest.mark.parametrize(
    ("rate", "interval", "count"),
    [("3/s", 1 / 3, 60), ("20/s", 0.05, 200), ("10/min", 6, 12), ("2/min", 30, 15)],
)
@pytest.mark.parametrize("one_object", [False, True])
def test_calls_are_evenly_spaced_and_none_is_late(world, rate, interval, count, one_object):
    app = Timed(world, seconds=0.01, rate=rate)
    sent = send(world, *(["c1"] * count if one_object else objects(count)))
    world.run_for(interval * count * 1.15 + 5)
    assert (sorted(app.done), world.unfinished()) == (sorted(sent), [])
    assert min(gaps(app)) >= interval
    assert sum(gaps(app)) <= 1.1 * interval * (count - 1)


def test_an_hourly_rate_holds_between_passes(world):
    app = Timed(world, rate="1/h")
    send(world, "a", "b")
    world.run_for(1800)
    assert len(app.done) == 1
    world.run_for(2000)
    assert 3600 <= gaps(app)[0] < 3700


def test_retries_count_towards_the_rate(world):
    app = Timed(world, rate="1/s")
    app.error = lambda event: RetryLater(1) if app.recorder.tried.count(event.id) < 3 else None
    send(world, *objects(5))
    world.run_for(30)
    assert (len(app.done), len(app.spans), min(gaps(app)) >= 1) == (5, 15, True)


def test_the_rate_holds_across_a_crash(world):
    app = Timed(world, rate="6/h")
    app.error = lambda event: Killed() if len(app.spans) == 1 else None
    send(world, "a", "b")
    world.run_for(1500)
    assert (len(app.done), min(gaps(app)) >= 600) == (2, True)


def test_the_rate_and_the_concurrency_hold_across_a_deploy(world):
    app = Timed(world, seconds=20, rate="1/s", concurrency=3)
    send(world, *objects(9))
    world.run_for(2.5)
    world.consumer("added")
    send(world, "new")
    world.run_for(150)
    assert (len(app.done), min(gaps(app)) >= 1, most_at_once(app)) == (10, True, 3)


@pytest.mark.parametrize("concurrency", [1, 2, 16])
def test_the_concurrency_is_used_and_never_passed(world, concurrency):
    app = Timed(world, seconds=2, concurrency=concurrency)
    send(world, *objects(3 * concurrency))
    world.run_for(10)
    assert (len(app.done), most_at_once(app)) == (3 * concurrency, concurrency)


def test_a_wait_for_the_whole_consumer_holds_its_other_objects_and_no_other_consumer(world):
    app, other = Timed(world, concurrency=1), Timed(world, "other")
    app.error = lambda event: RetryLater(40, whole_consumer=True) if len(app.spans) == 1 else None
    send(world, *objects(4), every=1)
    world.run_for(45)
    assert (len(other.done), len(app.done), 40 <= gaps(app)[0] < 42) == (4, 4, True)
    assert {context.attempt for _, context in app.recorder.calls} == {1}


def test_a_live_event_goes_ahead_of_a_paced_replay(world):
    app = Timed(world, rate="1/s", late="deliver")
    send(world, *objects(40))
    world.run_for(45)
    world.cli("replay", "--consumer", "app", "--since", "1h", "--yes", "--detach")
    world.run_for(10)
    [(name, at)] = send(world, "live").items()
    world.run_for(60)
    assert (len(app.spans), app.done_at[name] - at < 4) == (81, True)


@pytest.mark.parametrize("options", [{"concurrency": 1}, {"concurrency": 1, "rate": "3/s"}, {}])
def test_a_pass_sleeps_while_lanes_wait_for_a_call_to_end(world, monkeypatch, options):
    """On a real clock, no two readings are the same."""
    readings, too_many = 0, 30_000

    def ticking():
        nonlocal readings
        readings += 1
        world.time.moment += timedelta(microseconds=readings < too_many)
        return world.time.moment

    app = Timed(world, seconds=5, **options)
    world.cli("pause", "app", "--yes")
    send(world, *objects(7))
    world.cli("resume", "app", "--yes")
    monkeypatch.setattr(clock, "now", ticking)
    world.run_for(45)
    assert (len(app.done), readings < too_many) == (7, True)
