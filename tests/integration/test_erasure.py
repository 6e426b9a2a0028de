"""What is erased or has expired is nowhere in the table or the bucket, and does not come back."""

import json
from datetime import timedelta

import pytest

from sursa_inbox import GiveUp
from tests.integration.test_batches import Batches, backlog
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


def fail_with_one_error(world, error=ValueError, failing=2, during=lambda events: None):
    """Only the last of the three events has the secret."""
    app = Batches(world, size=3, wait=5)
    world.cli("pause", "app", "--yes")
    world.deliver(first := world.event(object_id="a"), second := world.event(object_id="b"))
    world.cli("resume", "app", "--yes")
    world.take_notices()
    events = [first, second, *backlog(world, "c", title=SECRET)]

    def act(batch):
        app.act = lambda batch: None
        during(events)
        titles = [event.data["card"]["title"] for event, _ in batch]
        for event, _ in batch[-failing:]:
            batch.fail(event, error(f"refused: {titles}"))

    app.act = act
    world.process()
    assert app.sizes[0] == 3
    return events


@pytest.mark.parametrize("error", [ValueError, GiveUp])
def test_a_batchs_error_is_shown_until_an_event_that_it_quotes_is_erased(world, error):
    events = fail_with_one_error(world, error, during=lambda _: world.inbox.pauses.pause("app"))
    assert SECRET in world.cli("lanes") and SECRET in world.cli("lanes", "--json")
    assert SECRET in world.cli("show", events[1]["id"])
    world.cli("erase", events[2]["id"], "--yes")
    assert not traces(world)
    assert (
        error.__name__ in (shown := world.cli("lanes")) and "was erased with an event of its batch" in shown
    )


def test_a_batchs_error_goes_from_the_results_of_events_that_have_finished(world):
    events = fail_with_one_error(world)
    world.wait(seconds=20)
    assert world.row(events[1]).results["app"].failures
    world.cli("erase", events[2]["id"], "--yes")
    assert not traces(world)


def test_a_batchs_error_is_not_stored_if_one_of_its_events_was_erased_during_the_call(world):
    def erase(events):
        world.as_function(None, lambda: world.cli("erase", events[2]["id"], "--yes"))

    fail_with_one_error(world, GiveUp, during=erase)
    assert world.lane(object_id="b").block and not traces(world)


def test_a_batchs_error_expires_no_later_than_any_of_its_events(world):
    events = fail_with_one_error(world, GiveUp)
    world.cli("retry", events[2]["id"], "--consumer", "app", "--yes")
    world.wait(seconds=20)
    last = next(item["expires_at"] for item in world.items() if item.get("id") == events[0]["id"])
    holders = [item for item in world.items() if SECRET in repr(item) and item.get("id") != events[2]["id"]]
    assert [item["expires_at"] <= last for item in holders] == [True]


def test_text_that_only_a_batchs_error_has_is_erased_without_any_event(world):
    fail_with_one_error(world, lambda _: GiveUp("no such user: ana@example.com"))
    assert "Error messages of batches" in world.cli("erase", "--text", "ana@example.com", "--yes")
    assert "ana@example.com" not in repr(world.items())
    assert not any(row.erased for row in world.rows())


@pytest.mark.parametrize("finished", [False, True], ids=["on a lane", "in a result"])
@pytest.mark.parametrize("quote", [str, json.dumps, str.encode])
def test_text_that_is_only_in_an_error_message_is_found(world, finished, quote):
    app, event, other = world.consumer(), world.event(), world.event(object_id="c2")
    app.on(event, ValueError(quote(f"Zoë: {SECRET}")))
    world.deliver(event, other)
    world.wait(seconds=7 if finished else 0)
    world.cli("erase", "--text", f"zoë: {SECRET}", "--yes")
    assert (traces(world), world.row(event).erased, world.row(other).erased) == (False, True, False)


@pytest.mark.parametrize("by_object", [False, True])
@pytest.mark.parametrize("route", ["feed", "delivery", "delivery, still ahead", "delivery, after expiry"])
def test_an_event_that_was_dated_ahead_stays_erased(world, route, by_object):
    world.connect()
    app = world.consumer()
    world.deliver(event := world.event(title=SECRET, created_at=world.time.now() + timedelta(minutes=6)))
    assert world.row(event).state == "unreadable"
    world.cli("erase", *(["--object", "card:c1"] if by_object else [event["id"]]), "--yes")
    if route == "feed":
        world.reconcile(), world.reconcile()
    elif route == "delivery, still ahead":
        world.deliver(json.dumps(event, indent=1).encode())
    else:
        world.time.advance(days=100 if "expiry" in route else 1)
        if "expiry" in route:
            world.inbox.table.delete(world.row(event).key)
        world.deliver(event)
    assert [row.erased for row in world.rows() if row.id == event["id"]] in ([True], [True, True])
    assert (app.done, traces(world)) == ([], False)


def test_an_event_dated_a_little_ahead_stays_erased_with_its_object_after_its_row_has_expired(world):
    world.consumer()
    world.deliver(event := world.event(title=SECRET, created_at=world.time.now() + timedelta(minutes=4)))
    world.cli("erase", "--object", "card:c1", "--yes")
    world.time.advance(days=100)
    world.inbox.table.delete(world.row(event).key)
    world.deliver(event)
    assert not traces(world)
