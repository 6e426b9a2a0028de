"""Events from the feed, which have no sequence until their delivery comes."""

import json
from dataclasses import replace

import pytest

from sursa_inbox.model.envelope import read_fields
from sursa_inbox.model.stored_event import Source, State, stored_event_of
from tests.support.crashes import at_every_call
from tests.support.world import ids


def from_feed(world, *events, state=State.NEW):
    for rank, event in enumerate(events):
        fields = {name: value for name, value in event.items() if name != "sequence"}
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
