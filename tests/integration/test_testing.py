"""`sursa_inbox.testing.run` gives a handler what the deployed functions give it."""

import json
from datetime import timedelta

import pytest

from sursa_inbox import Event
from sursa_inbox.testing import run


def calls(recorder):
    """A correction's key ends in a random id, so only its shape is compared."""
    return [
        (event.id, context.order, context.idempotency_key.partition(":tie-")[:2])
        for event, context in recorder.calls
    ]


def outcomes_of_the_same_run(recorder, *bodies):
    deployed = calls(recorder)
    recorder.calls.clear()
    ran = run(recorder.consumer, [Event.from_body(json.dumps(body)) for body in bodies])
    assert calls(recorder) == deployed
    return [each.outcome for each in ran]


def test_a_test_event_and_a_future_dated_one_run_no_handler_and_make_nothing_late(world):
    app = world.consumer()
    ahead = (world.time.now() + timedelta(hours=1)).isoformat()
    events = [world.event() | {"test": True}, world.event() | {"created_at": ahead}, world.event()]
    for event in events:
        world.deliver(event)
    assert outcomes_of_the_same_run(app, *events) == ["test", "unreadable", "done"]


@pytest.mark.parametrize("late", ["skip", "deliver"])
def test_a_tie_that_is_delivered_in_the_wrong_order(world, late):
    app = world.consumer(late=late)
    first, second = world.event(), world.event(gap=0)
    for event in (second, first):
        world.deliver(event)
    assert outcomes_of_the_same_run(app, second, first) == ["done", "late" if late == "skip" else "done"]


def test_a_tie_from_the_feed_is_corrected_when_its_deliveries_come(world):
    world.connect(reader=False)
    app = world.consumer()
    events = {event["id"]: event for event in (world.event(), world.event(gap=0))}
    world.reconcile()
    from_feed = [events[name] | {"sequence": None} for name in app.tried]
    delivered = [from_feed[0] | {"sequence": 2}, from_feed[1] | {"sequence": 1}]
    for event in delivered:
        world.deliver(event)
    assert len(app.calls) == 3
    assert outcomes_of_the_same_run(app, *from_feed, *delivered) == ["done", "done", "duplicate", "duplicate"]
