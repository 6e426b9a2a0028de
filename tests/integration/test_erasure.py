"""What is erased or has expired is nowhere in the table or the bucket, and does not come back."""

from datetime import timedelta

import pytest

from tests.support.crashes import at_every_call
from tests.support.world import Killed, ids

pytestmark = pytest.mark.in_memory

SECRET = "Merger plans"
LARGE = SECRET * 30_000


def traces(world):
    bodies = [world.inbox.events.body(row) for row in world.rows()]
    return SECRET in repr((world.items(), bodies)) or bool(world.aws.objects)


@pytest.mark.parametrize("title", [SECRET, LARGE], ids=["small", "large"])
@pytest.mark.parametrize("route", ["feed", "delivery"])
def test_an_earlier_event_that_comes_after_its_object_was_erased_leaves_only_its_id(world, route, title):
    world.connect()
    app = world.consumer(late="deliver")
    missed, delivered = world.event(title=title), world.event()
    world.deliver(delivered)
    world.cli("erase", "--object", "card:c1", "--yes")
    world.reconcile() if route == "feed" else world.deliver(missed)
    assert (app.done, world.row(missed).erased, traces(world)) == (ids(delivered), True, False)
    world.deliver(later := world.event(title="Other"))
    assert (app.done, world.unfinished()) == (ids(delivered, later), [])


def test_an_erased_event_does_not_come_back_after_its_row_has_expired(world):
    world.consumer()
    world.deliver(event := world.event(title=SECRET))
    world.cli("erase", event["id"], "--yes")
    world.time.advance(days=100)
    world.inbox.table.delete(world.row(event).key)
    world.deliver(event)
    assert not traces(world)


def test_a_handlers_error_expires_with_its_event(world):
    app, event = world.consumer(), world.event()
    app.on(event, ValueError(SECRET))
    world.deliver(event)
    world.wait(seconds=7)
    assert SECRET in world.cli("show", event["id"])
    world.inbox.table.delete(world.row(event).key)
    assert not traces(world)


def withheld_large_event(world):
    world.connect()
    world.consumer()
    event = world.event(title=LARGE, listed=False)
    world.reconcile()
    assert world.row(event).state == "withheld"
    return event


@at_every_call("Receiver")
def test_an_erasure_that_races_the_delivery_of_a_large_withheld_event_leaves_no_body(world, crash):
    event = withheld_large_event(world)
    crash.arm(instead=lambda: world.cli("erase", event["id"], "--yes"))
    world.deliver(event)
    assert crash.call is None or not traces(world)


def test_nor_does_it_if_the_receiver_then_dies(world):
    event = withheld_large_event(world)
    world.before(lambda call: call.operation == "PutObject", lambda: world.cli("erase", event["id"], "--yes"))
    world.after(lambda call: call.operation == "PutObject", Killed())
    world.post(event)
    assert traces(world)
    world.wait(timedelta(minutes=1), minutes=16)
    assert not traces(world)


@pytest.mark.parametrize("sursa_tries_again", [False, True])
def test_a_body_that_a_dying_receiver_left_without_a_row_is_erased_too(world, sursa_tries_again):
    world.connect()
    world.consumer()
    world.deliver(world.event())
    world.after(lambda call: call.operation == "PutObject", Killed())
    world.post(event := world.event(title=LARGE))
    world.cli("erase", "--object", "card:c1", "--yes")
    world.reconcile()
    assert world.row(event).erased and traces(world)
    world.post(event) if sursa_tries_again else world.wait(timedelta(minutes=4), minutes=16)
    assert not traces(world)


def test_a_delivery_between_the_plan_and_the_erasure_leaves_no_body(world):
    event = withheld_large_event(world)
    world.before(lambda call: call.function == "Operator" and call.writes(""), lambda: world.post(event))
    world.cli("erase", event["id"], "--yes")
    assert not traces(world)
