"""Events from the feed, which have no sequence until their delivery comes."""

import json
from dataclasses import replace
from itertools import permutations

import pytest

from sursa_inbox import Consumer
from sursa_inbox.model.events.envelope import read_fields, read_version
from sursa_inbox.model.events.stored_event import Source, State, stored_event_of
from sursa_inbox.testing import make_event, run
from tests.support.crashes import at_every_call
from tests.support.world import ids


def from_feed(world, *events, state=State.NEW, versions=False):
    for rank, event in enumerate(events):
        fields = {name: value for name, value in event.items() if name != "sequence"}
        fields["data"] = event["data"] if versions else {}
        record = stored_event_of(
            read_fields(fields), json.dumps(fields).encode(), Source.FEED, world.time.now()
        )
        world.inbox.events.add(replace(record, state=state, rank=rank))
        world.inbox.queue.notify(record.partition)
    world.process()


@pytest.fixture
def tie(world):
    return world.event(), world.event(gap=0)


def test_an_older_event_from_the_feed_goes_before_a_failing_one_with_attempts_of_its_own(world):
    app, e1, e2 = world.consumer(), world.event(), world.event()
    app.on(e2, ValueError())
    app.on(e1, ValueError())
    world.deliver(e2)
    from_feed(world, e1)
    world.wait(seconds=7)
    assert app.tried == ids(e2, e1, e1, e2)
    assert [(c.attempt, c.source) for _, c in app.calls] == [
        (1, "delivery"),
        (1, "feed"),
        (2, "feed"),
        (2, "delivery"),
    ]


def test_a_tie_in_the_wrong_order_is_corrected_when_the_deliveries_come(world, tie):
    (e1, e2), skip, deliver = tie, world.consumer(), world.consumer("audit", late="deliver")
    from_feed(world, e2, e1)
    assert skip.orders == ["next", "unsure"]
    world.deliver(e1)
    world.deliver(e2)
    world.deliver(e1, e2)
    assert (skip.done, deliver.done) == (ids(e2, e1, e2), ids(e2, e1))
    assert (skip.calls[-1][0].sequence, skip.calls[-1][1].replay) == (e2["sequence"], None)
    assert world.unfinished() == []


def test_a_tie_in_the_right_order_runs_nothing_again(world, tie):
    app = world.consumer()
    from_feed(world, *tie)
    world.deliver(*tie)
    assert app.done == ids(*tie)


def test_a_tie_is_left_alone_once_a_newer_event_has_run(world, tie):
    (e1, e2), app = tie, world.consumer()
    from_feed(world, e2, e1)
    world.deliver(e3 := world.event())
    world.deliver(e1, e2)
    assert app.done == ids(e2, e1, e3)


@pytest.mark.parametrize("together", [False, True])
def test_an_older_delivery_of_the_same_second_does_not_have_the_last_word(world, tie, together):
    (e1, e2), app = tie, world.consumer()
    from_feed(world, e2)
    world.post(e2) if together else world.deliver(e2)
    world.deliver(e1)
    assert app.done == (ids(e2, e1, e2) if together else ids(e2))


def test_a_sequence_that_arrives_while_the_handler_runs_is_not_missed(world, tie):
    (e1, e2), app = tie, world.consumer()
    app.on(e2, lambda: world.as_function(None, lambda: world.post(e2)))
    from_feed(world, e2)
    assert world.lane().position.handled == {e2["id"]: e2["sequence"]}
    world.deliver(e1)
    assert app.done == ids(e2)


@at_every_call("Processor", when=["after"], only=lambda call: call.writes(""))
def test_a_correction_survives_a_crash_after_any_write(world, crash):
    app, e1, e2 = world.consumer(), world.event(), world.event(gap=0)
    from_feed(world, e2, e1)
    crash.arm()
    world.deliver(e1, e2)
    world.wait(minutes=2)
    world.wait(minutes=2)
    assert (app.done, world.unfinished()) == (ids(e2, e1, e2), [])


def test_a_held_event_runs_only_to_stay_ahead_of_a_newer_one(world):
    app, (e1, e2, e3) = world.consumer(), (world.event() for _ in range(3))
    from_feed(world, e1, e3, state=State.HELD)
    world.wait(minutes=10)
    assert app.done == []
    world.deliver(e2)
    assert (app.done, world.row(e3).state) == (ids(e1, e2), "held")


@pytest.mark.in_memory
@pytest.mark.parametrize("order", list(permutations(range(3))))
@pytest.mark.parametrize("together", [False, True])
def test_versions_order_a_tie_that_has_no_sequences(world, order, together):
    skip, deliver = world.consumer(), world.consumer("audit", late="deliver", rate="10/s")
    events = [world.event(gap=0) for _ in order]
    for portion in [order] if together else [[each] for each in order]:
        from_feed(world, *(events[each] for each in portion), versions=True)
        world.wait(seconds=2)
    assert skip.done == [each for each in ids(*events) if each in skip.done]
    assert (skip.done[-1], set(skip.orders), world.unfinished()) == (events[-1]["id"], {"next"}, [])
    assert deliver.done == ids(*(events if together else (events[each] for each in order)))


@pytest.mark.in_memory
@pytest.mark.parametrize("thin", [False, True])
def test_the_feed_gives_the_version_only_of_an_event_whose_data_is_kept(world, thin):
    world.connect(thin=thin)
    app = world.consumer()
    newer, older = (world.event(gap=0, data={"card": {"version": version}}) for version in (5, 4))
    withheld = world.event(listed=False)
    world.reconcile()
    assert [world.row(each).object_version for each in (newer, withheld)] == [None if thin else 5, None]
    assert thin or app.done == ids(older, newer)
    world.cli("erase", newer["id"], "--yes")
    assert world.row(newer).object_version is None


def test_a_held_event_with_a_lower_version_goes_ahead_of_one_that_is_released(world, tie):
    app = world.consumer(late="deliver")
    from_feed(world, tie[0], state=State.HELD, versions=True)
    from_feed(world, tie[1], versions=True)
    assert app.done == ids(*tie)


@pytest.mark.in_memory
@pytest.mark.parametrize("together", [False, True])
def test_sequences_that_come_later_win_over_versions(world, together):
    app = world.consumer()
    first, second = (world.event(gap=0, data={"card": {"version": version}}) for version in (5, 4))
    for portion in [(first, second)] if together else [(first,), (second,)]:
        from_feed(world, *portion, versions=True)
    assert app.done[-1] == first["id"]
    world.deliver(first, second)
    assert (app.done[-1], world.unfinished()) == (second["id"], [])


def test_a_consumers_test_orders_a_tie_by_version_too():
    consumer = Consumer("app", late="skip")
    consumer.on("*")(lambda event, context: None)
    older, newer = (
        make_event("card.updated", sequence=None, created_at="2026-01-01T00:00:00Z") for _ in "ab"
    )
    assert [each.order for each in run(consumer, [older, newer])] == ["next", "next"]
    assert [each.outcome for each in run(consumer, [newer, older])] == ["done", "late"]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ({"card": {"version": 4}, "previous_attributes": {"version": 3}}, 4),
        ({"version": 0}, 0),
        ({"author": {"version": 4}}, None),
        *(({"card": {"version": odd}}, None) for odd in (True, "v4", 1.5, 10**40, {"version": 1})),
        ([{"version": 4}], None),
    ],
)
def test_only_a_whole_number_on_the_object_is_a_version(data, expected):
    assert read_version(json.dumps({"data": data}).encode(), "card") == expected
