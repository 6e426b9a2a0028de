from datetime import UTC, datetime, timedelta

import pydantic
import pytest

from sursa_inbox import Consumer, Event, GiveUp, RetryLater
from sursa_inbox.errors import ConsumerError
from sursa_inbox.testing import make_event, run


def plain(event, context):
    pass


async def asynchronous(event, context):
    raise GiveUp("it ran")


def generator(event, context):
    yield


def app(**options):
    return Consumer("app", late="skip", **options)


def twice():
    consumer = app()
    consumer.on("card.*")(plain)
    consumer.on("Card.*")(plain)


@pytest.mark.parametrize(
    ("mistake", "fix"),
    [
        (lambda: Consumer("app"), 'late="skip"'),
        (lambda: Consumer("my app", late="skip"), "letters, digits"),
        (lambda: app(timeout=601), "to 600"),
        (lambda: app(retry_for="soon"), "seconds, a timedelta, or text"),
        (lambda: app().on("card"), r'"card\.\*"'),
        (lambda: app().on("*.updated"), "not a mask"),
        (lambda: app().on("card.a, card.b"), "not a mask"),
        (lambda: app().on(plain), "masks as strings"),
        (lambda: app().on("*")(generator), "yield"),
        (lambda: app().on("*")(lambda event: None), "two arguments"),
        (lambda: app().spec, "no handler"),
        (twice, "Call both from one handler"),
        (lambda: RetryLater(float("nan")), "0 seconds to 30 days"),
    ],
)
def test_a_mistake_is_an_error_that_names_the_fix(mistake, fix):
    with pytest.raises(ConsumerError, match=fix):
        mistake()


def test_a_coroutine_behind_a_wrapper_is_awaited():
    consumer = app()
    consumer.on("*")(lambda event, context: asynchronous(event, context))
    with pytest.raises(GiveUp, match="it ran"):
        run(consumer, [make_event("card.updated")])


def test_the_decorator_returns_the_function_and_the_most_specific_handler_runs():
    consumer, seen = app(timeout=timedelta(seconds=5)), []
    assert consumer.on("question.*")(plain) is plain
    consumer.on("*")(lambda event, context: seen.append("any"))
    consumer.on("card.archived")(lambda event, context: seen.append("archived"))
    run(consumer, [make_event("card.updated"), make_event("card.archived")])
    assert seen == ["any", "archived"]


@pytest.mark.parametrize(("late", "outcome"), [("skip", "late"), ("deliver", "done")])
def test_run_applies_the_rules_on_duplicates_and_lateness(late, outcome):
    consumer = Consumer("app", late=late)
    consumer.on("card.*")(plain)
    old, elsewhere, new = (
        make_event("card.updated"),
        make_event("card.updated", "c2"),
        make_event("card.archived"),
    )
    ran = run(consumer, [new, new, old, elsewhere, make_event("question.asked")])
    assert [each.outcome for each in ran] == ["done", "duplicate", outcome, "done", "unwanted"]
    assert ran[2].order == "late"


def test_run_lets_a_handlers_exception_through():
    consumer = app()

    @consumer.on("*")
    def refuse(event, context):
        raise GiveUp(f"attempt {context.attempt}")

    with pytest.raises(GiveUp, match="attempt 3"):
        run(consumer, [make_event("card.updated")], attempt=3)


def test_an_event_is_frozen_keeps_unknown_fields_and_has_none_for_what_is_absent():
    event = Event.from_body('{"id": "e", "type": "a.b", "created_at": "2026-01-01T02:00:00+02:00", "hue": 1}')
    assert (event.created_at, event.hue) == (datetime(2026, 1, 1, tzinfo=UTC), 1)
    assert (event.object, event.data, event.sequence, event.org_id, event.api_version) == (None,) * 5
    assert event.model_dump()["hue"] == 1
    with pytest.raises(pydantic.ValidationError):
        event.id = "other"
