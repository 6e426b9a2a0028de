"""`sursa_inbox.testing.run` gives a handler what the deployed functions give it."""

import asyncio
import json
import subprocess
import sys
from datetime import timedelta

import pytest

from sursa_inbox import Consumer, Event, GiveUp, Mirror, RetryLater
from sursa_inbox.errors import InboxError
from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox.testing import make_event, run
from sursa_inbox_tools.dev.triggers import Triggers
from sursa_inbox_tools.simulator import Sursa
from sursa_inbox_tools.simulator.organization import KNOWN_TYPES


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


def outcomes(ran):
    return [each.outcome for each in ran]


@pytest.mark.parametrize("type", KNOWN_TYPES)
def test_make_event_makes_what_dev_sends(type):
    triggers, name = Triggers(Sursa(), Scope(("*",), ())), f"like-dev-{type}"
    for _ in range(2):
        [sent] = triggers.make(type, [type.partition(".")[0], name], late=False, missed=False, data=None)
        made = make_event(type, name).model_dump()
        assert made == sent | {field: made[field] for field in ("id", "created_at", "sequence")}


@pytest.mark.parametrize(
    ("collections", "tags", "expected"),
    [
        ((), (), ("finance", ["faq"])),
        (("support", "finance"), ("public", "faq"), ("finance", ["faq"])),
        (("sales",), (), ("sales", ["faq"])),
        ((), ("public",), ("finance", ["public"])),
    ],
)
def test_the_card_of_an_event_from_a_file_is_moved_only_to_bring_it_into_scope(collections, tags, expected):
    triggers = Triggers(sursa := Sursa(), Scope(("*",), collections, tags))
    triggers.adopt("card.updated", ["card", "c1"], {"card": {"collection": "finance", "tags": ["faq"]}})
    card = sursa.objects["card", "c1"]
    assert (card["collection"], card["tags"]) == expected


def test_a_card_that_one_test_archives_is_not_archived_in_the_next():
    make_event("card.archived")
    assert make_event("card.updated").data["card"]["status"] == "published"


def test_async_handlers_share_one_loop_and_get_the_body():
    app, loops, events = Consumer("app", late="skip", rate="1/h"), set(), []

    @app.on("*")
    async def handle(event, context):
        loops.add(asyncio.get_running_loop())
        events.append(Event.from_body(context.body))

    made = [make_event("card.updated"), make_event("card.updated", data={"text": "\ud800é"})]
    assert outcomes(run(app, made[:1]) + run(app, made[1:])) == ["done", "done"]
    assert (len(loops), events) == (1, made)


def test_a_failure_and_its_retry_are_played_as_they_are_deployed(world):
    app, reported = world.consumer(), []
    app.consumer.on_failure(lambda error, event, context: reported.append((error, context.attempt)))
    events, errors = [world.event(), world.event()], (ValueError(), RetryLater(3), OSError())

    def seen():
        return list(reported), [(event.id, context.attempt) for event, context in app.calls]

    app.on(events[0], *errors)
    world.deliver(*events)
    world.wait(timedelta(seconds=30), minutes=3)
    deployed = seen()
    app.calls.clear(), reported.clear()
    app.on(events[0], *errors)

    ran = run(app.consumer, [Event.from_body(json.dumps(body)) for body in events], retries=3)

    assert seen() == deployed
    assert reported == [(errors[0], 1), (errors[2], 2)]
    assert [(each.outcome, each.errors) for each in ran] == [("done", errors), ("done", ())]


@pytest.mark.parametrize(
    ("error", "retry_for", "outcome", "tries"),
    [
        (ValueError(), "3d", "retrying", 3),
        (RetryLater("1h"), 0, "retrying", 3),
        (ValueError(), 5, "parked", 2),
        (GiveUp("no"), "3d", "parked", 1),
    ],
)
def test_an_event_that_keeps_failing_holds_back_its_object_alone(error, retry_for, outcome, tries):
    app = Consumer("app", late="skip", retry_for=retry_for)

    @app.on("*")
    def handle(event, context):
        if event.type == "card.created":
            raise error

    events = [make_event("card.created"), make_event("card.updated"), make_event("card.updated", "c2")]
    ran = run(app, events, retries=2)
    assert outcomes(ran) == [outcome, "waiting", "done"]
    assert len(ran[0].errors) == tries


def test_by_default_on_failure_is_told_and_the_handlers_own_error_is_raised():
    app, reported = Consumer("app", late="skip"), []
    app.on("*")(lambda event, context: 1 / 0)
    app.on_failure(lambda error, event, context: reported.append(error) or {}["broken"])
    with pytest.raises(ZeroDivisionError) as raised:
        run(app, [make_event("card.updated")])
    assert reported == [raised.value]


@pytest.mark.parametrize("retries", [-1, "2", True])
def test_retries_must_be_a_count(retries):
    with pytest.raises(InboxError, match="such as 1"):
        run(Consumer("app", late="skip"), [], retries=retries)


@pytest.mark.parametrize(
    ("option", "value"), [("attempt", 0), ("attempt", "2"), ("attempt", 1.5), ("source", "webhook")]
)
def test_a_wrong_option_is_named(option, value):
    app = Consumer("app", late="skip")
    app.on("*")(lambda event, context: None)
    with pytest.raises(InboxError, match=f"{option} is {value!r}"):
        run(app, [make_event("card.updated")], **{option: value})


@pytest.mark.parametrize("until", [None, "1h"])
def test_events_must_be_a_list_of_events(until):
    app = Consumer("app", late="skip")
    app.on("*")(lambda event, context: None)
    for events in (make_event("card.updated"), [{"id": "evt_1"}]):
        with pytest.raises(InboxError, match="a list of events"):
            run(app, events, until=until)


def test_batches_run_when_full_and_at_the_end_with_each_object_in_order():
    app, batches = Consumer("app", late="skip"), []
    app.batch("card.*", size=3, wait="1h")(lambda batch: batches.append([event for event, _ in batch]))
    late, first, second, other, last = (make_event("card.updated", name) for name in "aaabb")
    ran = run(app, [second, first, second, other, late, last])
    assert batches == [[first, second, other], [last]]
    assert outcomes(ran) == ["done", "done", "duplicate", "done", "late", "done"]


@pytest.mark.parametrize(("retries", "expected"), [(None, ["retrying", "waiting"]), (1, ["done", "done"])])
def test_batch_fail_stops_the_rest_of_that_object(retries, expected):
    app = Consumer("app", late="skip")
    events = [make_event("card.updated", name) for name in "aaab"]

    @app.batch("*")
    def handle(batch):
        for event, context in batch:
            if event is events[1] and context.attempt == 1:
                batch.fail(event, ValueError())

    assert outcomes(run(app, events, retries=retries)) == ["done", *expected, "done"]


def test_a_poison_event_costs_the_others_of_its_batch_no_attempts():
    app, attempts, reported = Consumer("app", late="skip"), set(), []
    events = [make_event("card.updated", f"c{number}") for number in range(100)]
    app.on_failure(lambda error, event, context: reported.append(event))

    @app.batch("*")
    def handle(batch):
        attempts.update(context.attempt for event, context in batch if event is not events[37])
        if any(event is events[37] for event, _ in batch):
            raise ValueError

    with pytest.raises(ValueError):
        run(app, events)
    assert outcomes(run(app, events, retries=1)) == ["done"] * 37 + ["retrying"] + ["done"] * 62
    assert (attempts, reported) == ({1}, [events[37]] * 2)


def test_a_batch_is_cut_short_by_its_bytes():
    app, sizes = Consumer("app", late="skip"), []
    app.batch("*")(lambda batch: sizes.append(len(batch)))
    events = [make_event("card.updated", name, data={"text": "x" * 2_500_000}) for name in "aaabc"]
    assert outcomes(run(app, events)) == ["done"] * 5
    assert sizes == [2, 2, 1]


def test_the_halves_of_a_split_batch_keep_to_themselves():
    app, batches = Consumer("app", late="skip"), []

    @app.batch("*", size=4)
    def handle(batch):
        batches.append("".join(event.object.id for event, _ in batch))
        if "a" in batches[-1]:
            raise ValueError

    run(app, [make_event("card.updated", name) for name in "abcd"], retries=0)
    assert batches == ["abcd", "ab", "cd", "a", "b"]


def test_a_change_gives_a_failing_mirror_a_try_that_does_not_count():
    mirror = Mirror("index", "card", retry_for=5)
    mirror.sync(lambda object_id, current: 1 / 0)
    ran = run(mirror, [make_event("card.updated") for _ in range(3)], objects={}, retries=0)
    assert (outcomes(ran), len(ran[0].errors)) == (["retrying", "waiting", "waiting"], 3)


def test_running_a_consumer_imports_no_boto3():
    program = """
import sys
from sursa_inbox import Consumer
from sursa_inbox.testing import make_event, run
app = Consumer("app", late="skip")
app.on("*")(lambda event, context: None)
print(run(app, [make_event("card.updated")])[0].outcome, "botocore" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "done False\n"


def test_sync_batch_gets_each_object_once():
    mirror, batches = Mirror("index", "card"), []
    mirror.sync_batch(size=10, wait="10s")(batches.append)
    ran = run(mirror, [make_event("card.updated", name) for name in "aba"], objects={"a": {"title": "A"}})
    assert (batches, outcomes(ran)) == ([{"a": {"title": "A"}, "b": None}], ["done"] * 3)
