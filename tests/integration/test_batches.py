"""Batches: how they fill, what they hold, and what a failure in one costs."""

from collections import Counter

import pytest

from sursa_inbox import Consumer, GiveUp, Mirror, RetryLater
from sursa_inbox.model.consumers.spec import LARGEST_BATCH_BYTES
from sursa_inbox_tools.simulator import Response
from tests.support.crashes import at_every_call
from tests.support.timed import send
from tests.support.world import Hang, Killed, aws_error, ids

pytestmark = pytest.mark.in_memory


class Batches:
    """A batch consumer that notes its calls, and the events of those that returned."""

    def __init__(self, world, size, wait=0, late="skip", **options):
        self.world, self.act = world, lambda batch: None
        self.calls, self.times, self.returned, self.contexts = [], [], [], {}
        world.consumers["app"] = consumer = Consumer("app", late=late, **options)
        consumer.batch("*", size=size, wait=wait)(self.handle)

    def handle(self, batch):
        self.calls.append([event.id for event, _ in batch])
        self.times.append(self.world.aws.now())
        self.contexts |= {event.id: context for event, context in batch}
        self.act(batch)
        self.returned += [event.id for event, _ in batch]

    @property
    def sizes(self):
        return [len(call) for call in self.calls]


def backlog(world, *names, **fields):
    """Events that wait for a paused consumer, which is then resumed."""
    world.cli("pause", "app", "--yes")
    events = [world.event(object_id=name, gap=0.01, **fields) for name in names]
    world.deliver(*events)
    world.cli("resume", "app", "--yes")
    return events


def objects(count, each=1):
    return [f"c{number}" for _ in range(each) for number in range(count)]


def raise_on(event, error):
    def act(batch):
        if event["id"] in [each.id for each, _ in batch]:
            raise error

    return act


@pytest.mark.parametrize(("count", "each"), [(300, 1), (30, 10), (1, 300), (7, 43)])
def test_a_backlog_runs_in_full_batches_with_each_object_in_order(world, count, each):
    app = Batches(world, 100, concurrency=1)
    events = backlog(world, *objects(count, each))
    world.run_for(60)
    assert (app.sizes[:3], sum(app.sizes), world.unfinished()) == ([100] * 3, len(events), [])
    for name in objects(count):
        own = ids(*(event for event in events if event["object"]["id"] == name))
        assert [each for each in app.returned if each in own] == own


def test_a_batch_runs_once_it_is_full(world):
    app = Batches(world, 5, "1h")
    send(world, "a", "b", "a", "c", every=30)
    assert app.calls == []
    [sent] = send(world, "a", every=5).values()
    assert (app.sizes, app.times[0] - sent < 3) == ([5], True)


def test_a_batch_runs_once_its_oldest_event_has_waited(world):
    app = Batches(world, 5, "10m")
    first = min(send(world, "a", "b", every=200).values())
    world.run_for(230)
    second = min(send(world, "a", "c", every=200).values())
    world.run_for(230)
    assert app.sizes == [2, 2]
    assert [round(ran - at, -1) for ran, at in zip(app.times, (first, second), strict=True)] == [600, 600]


def test_what_a_full_batch_leaves_over_waits_its_own_time(world):
    app = Batches(world, 3, "10m")
    send(world, "a", every=300)
    sent = min(send(world, "a", "a", "a").values())
    world.run_for(700)
    assert (app.sizes, round(app.times[1] - sent, -1)) == ([3, 1], 600)


@pytest.mark.parametrize("error", [ValueError("poison"), GiveUp("poison"), Hang()])
@pytest.mark.parametrize(("count", "each"), [(100, 1), (10, 10)])
def test_one_poison_event_costs_the_others_no_attempts(world, error, count, each):
    app = Batches(world, 100, timeout=1)
    events = backlog(world, *objects(count, each))
    app.act = raise_on(poison := events[-3], error)
    world.run_for(40)
    others = [event for event in events if event is not poison]
    assert sorted(app.returned) == sorted(ids(*others))
    assert {row.results["app"].attempts for row in world.rows() if row.id != poison["id"]} == {1}
    assert world.lane(object_id=poison["object"]["id"]).block.event == poison["id"]
    assert len([size for size in app.sizes if size > 1]) <= 20


def test_an_event_that_kills_the_processor_is_found_by_splitting(world):
    app = Batches(world, 4, concurrency=1)
    events = backlog(world, *objects(4))
    app.act = raise_on(events[2], Killed())
    world.run_for(900)
    assert sorted(app.returned) == sorted(ids(events[0], events[1], events[3]))


def test_a_batch_whose_renewals_time_out_is_stopped_before_its_leases_end(world):
    app, stopped = Batches(world, 64, timeout=600), []

    def run_long(batch):
        try:
            world.time.advance(500)
        finally:
            stopped.append(world.aws.now())

    def time_out(*_):
        if not stopped:
            world.time.advance(25)
            raise aws_error()

    app.act = run_long
    for _ in range(64):
        world.before(lambda call: call.writes("lane#") and app.calls, time_out)
    backlog(world, *objects(64))
    world.run_for(130)
    assert (app.sizes[0], stopped[0] - app.times[0] < 60) == (64, True)


def test_the_retries_of_a_poison_event_split_no_other_batch(world):
    app = Batches(world, 10)
    app.act = raise_on(poison := backlog(world, "bad")[0], ValueError())
    world.run_for(1)
    backlog(world, *objects(5))
    world.cli("pause", "app", "--yes")
    world.run_for(60)
    world.cli("resume", "app", "--yes")
    world.run_for(5)
    assert [call for call in app.calls if poison["id"] in call and len(call) > 1] == []
    assert (len(app.returned), len(app.calls) > 2) == (5, True)


def test_after_fail_the_later_events_of_that_object_run_again_and_no_others(world):
    app = Batches(world, 10)
    a1, b1, a2, a3, b2 = events = backlog(world, "a", "b", "a", "a", "b")

    def fail_once(batch):
        for event, context in batch:
            if event.id == a2["id"] and context.attempt == 1:
                batch.fail(event, ValueError("not now"))

    app.act = fail_once
    world.run_for(30)
    assert (sorted(app.calls[0]), app.calls[1:]) == (sorted(ids(*events)), [ids(a2, a3)])
    assert [world.row(each).results["app"].attempts for each in (a1, b1, a2, a3, b2)] == [1, 1, 2, 1, 1]


@pytest.mark.parametrize("replayed", [False, True])
def test_an_event_passed_to_fail_parks_and_is_retried_without_waiting_for_a_full_batch(world, replayed):
    app = Batches(world, 3, "1h", late="deliver")
    events = backlog(world, "a", "a", "a")
    if replayed:
        world.run_for(10)
        world.cli("replay", "--consumer", "app", "--since", "1h", "--yes", "--detach")
    app.act = lambda batch: batch.fail(batch[1][0], GiveUp("no"))
    world.run_for(90)
    assert world.lane(object_id="a").block.reason == "parked"
    app.act = lambda _: None
    world.cli("retry", "--all", "--consumer", "app", "--yes")
    world.run_for(20)
    assert (app.calls[-1], world.unfinished()) == (ids(*events[1:]), [])


def test_retry_later_keeps_the_batch_whole_and_costs_nothing(world):
    app = Batches(world, 50, "1h")

    def later(_):
        if len(app.calls) == 1:
            raise RetryLater(20)

    app.act = later
    backlog(world, *objects(25, 2))
    world.run_for(30)
    assert (app.sizes, round(app.times[1] - app.times[0])) == ([50, 50], 20)
    assert {context.attempt for context in app.contexts.values()} == {1}


def test_an_outage_opens_the_breaker_after_few_calls_and_ends_by_itself(world):
    app = Batches(world, 100)
    app.act = lambda _: 1 / 0
    events = backlog(world, *objects(300))
    world.run_for(120)
    assert (world.inbox.consumer_states.of("app").breaker_open, len(app.calls) < 70) == (True, True)
    app.act = lambda _: None
    world.run_for(300)
    assert (sorted(app.returned), world.unfinished()) == (sorted(ids(*events)), [])


@pytest.mark.parametrize(("late", "expected"), [("skip", ["next"]), ("deliver", ["late", "next"])])
def test_a_late_event_is_treated_as_it_is_outside_a_batch(world, late, expected):
    app, old = Batches(world, 10, late=late), world.event()
    world.deliver(world.event())
    world.deliver(old, world.event())
    assert [app.contexts[name].order for name in app.calls[1]] == expected


def test_an_erased_event_is_left_out_and_cuts_no_batch(world):
    app = Batches(world, 10, "1m")
    world.deliver(*(events := [world.event() for _ in range(3)]))
    world.cli("erase", events[1]["id"], "--yes")
    world.run_for(90)
    assert (app.calls, world.unfinished()) == ([ids(events[0], events[2])], [])


@pytest.mark.parametrize("late", ["skip", "deliver"])
def test_a_replay_runs_each_event_once_in_full_batches(world, late):
    app = Batches(world, 10, "20s", late=late, concurrency=1)
    events = backlog(world, *objects(4, 5))
    world.run_for(30)
    world.cli("replay", "--consumer", "app", "--since", "1h", "--yes", "--detach")
    world.run_for(120)
    assert (sorted(app.returned[20:]), app.sizes, world.unfinished()) == (sorted(ids(*events)), [10] * 4, [])


def test_a_pause_and_an_erasure_hold_in_the_middle_of_a_split(world):
    app = Batches(world, 16, concurrency=1, rate="6/min")
    events = backlog(world, *objects(4, 4))
    app.act = raise_on(poison := events.pop(5), ValueError())
    world.run_for(5)
    world.cli("pause", "app", "--yes")
    world.run_for(60)
    assert app.sizes == [16]
    world.cli("erase", poison["id"], "--yes")
    world.cli("resume", "app", "--yes")
    world.run_for(120)
    assert sorted(each for call in app.calls[1:] for each in call) == sorted(ids(*events))


def test_a_batch_keeps_within_its_bytes(world):
    app = Batches(world, 10)
    backlog(world, *objects(2, 2), data={"text": "x" * (LARGEST_BATCH_BYTES * 2 // 5)})
    world.run_for(10)
    assert (max(app.sizes), sum(app.sizes)) == (2, 4)


def test_a_batch_holds_at_most_200_events_of_one_object(world):
    app = Batches(world, 1000, "1h")
    backlog(world, *objects(1, 210))
    world.run_for(30)
    assert app.sizes == [200]


@at_every_call("Processor", only=lambda call: call.writes(""))
def test_a_crash_at_any_write_loses_nothing_and_repeats_at_most_the_call_in_flight(world, crash):
    app = Batches(world, 20, concurrency=1)
    events = backlog(world, *["a"] * 10, "b")
    crash.arm()
    world.run_for(400)
    assert (set(app.returned), world.unfinished()) == (set(ids(*events)), [])
    assert max(Counter(app.returned).values()) <= (2 if crash.call and crash.call.writes("lane#") else 1)


class TestMirror:
    @pytest.fixture
    def calls(self, world):
        world.connect()
        world.consumers["app"], calls = Mirror("app", "card"), []

        @world.consumers["app"].sync_batch(size=3, wait="10s")
        def write(cards):
            calls.append({name: card and card["version"] for name, card in cards.items()})

        return calls

    def test_a_batch_has_each_object_once_with_its_current_state(self, world, calls):
        send(world, "a", "a", "a", "a", "b", every=1)
        send(world, "b", kind="card.deleted")
        assert calls == []
        world.run_for(10)
        assert (calls, world.unfinished()) == ([{"a": 4, "b": None}], [])

    def test_an_object_that_cannot_be_read_fails_alone(self, world, calls):
        world.sursa.fail("/v1/cards/b", Response(500))
        send(world, "a", "b", "c")
        world.run_for(3)
        assert (calls, world.lane(object_id="b").block.reason) == ([{"a": 1, "c": 1}], "retrying")


def test_a_replayed_batch_whose_first_result_is_filed_late_does_not_run_its_newest_again(world):
    app, ran = Consumer("app", late="skip"), []
    world.consumers["app"] = app
    app.batch("*", size=10, wait=0)(lambda batch: ran.append(len(batch)))
    first, second = world.event(), world.event()
    world.deliver(first, second)
    world.run_for(60)
    world.before(
        lambda call: ran[1:] and call.function == "Processor" and call.writes(f"event#{first['id']}"),
        aws_error(),
    )
    world.cli("replay", first["id"], "--consumer", "app", "--yes")
    world.run_for(900)
    assert (ran, world.unused_faults, world.unfinished()) == ([2, 2], [], [])
