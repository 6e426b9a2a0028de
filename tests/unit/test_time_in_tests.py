"""Declaring debounces, timers and typed events, and testing them with `run`."""

from datetime import datetime, timedelta
from typing import Annotated

import pytest
from pydantic import BaseModel, ConfigDict
from typing_extensions import TypeAliasType

from sursa_inbox import Consumer, Event, GiveUp, Mirror, RetryLater
from sursa_inbox.errors import ConsumerError, InboxError
from sursa_inbox.testing import make_event, run

ASKED, ANSWERED = "question.unanswered", "question.answered"


def nothing(event, context):
    pass


def skipping(**options):
    return Consumer("app", late="skip", **options)


def seconds(results):
    return [each.at and round(each.at.total_seconds(), 2) for each in results]


def outcomes(results):
    return [each.outcome for each in results]


@pytest.mark.parametrize(
    ("declare", "fix"),
    [
        (lambda: Consumer("app", late="deliver").on("card.*", debounce="2m"), 'late="skip"'),
        (lambda: Consumer("app", late="deliver").batch("card.*", debounce="2m"), 'late="skip"'),
        (lambda: skipping().on("card.*", unless="card.archived"), "nothing to cancel"),
        (lambda: skipping().on("card.*", max_wait="2m"), "limits a debounce"),
        (lambda: skipping().on("card.*", debounce="2d"), r"86400 seconds \(1d\)"),
        (lambda: skipping().on("card.*", debounce=0.5), "from 1 to"),
        (lambda: skipping().on("card.*", debounce="2M"), "minutes or months"),
        (lambda: skipping().on("card.*", debounce="2m", max_wait="1m"), "at least as much"),
        (lambda: skipping().on("card.*", debounce="2m", unless="archived"), "not a mask"),
        (lambda: skipping().after("card.*", wait="366d"), "365d"),
        (lambda: skipping().after("card.*"), "wait is None"),
        (lambda: skipping().after("card.*", wait="1h", unless=[]), "Give a mask"),
        (lambda: skipping().after("card.*", wait="1h")(lambda event, context: None), "name="),
        (lambda: [each(nothing) for each in [skipping().after("card.*", wait=1)] * 2], "two timers"),
        (lambda: Mirror("app", "card").after("card.*", wait="1h"), "no timers"),
        (lambda: Mirror("app", "card", max_wait="1h"), "limits a debounce"),
    ],
)
def test_a_declaration_that_cannot_work_says_how_to_fix_it(declare, fix):
    with pytest.raises(ConsumerError, match=fix):
        declare()


def test_what_people_type_means_the_same():
    def spec(wait, unless):
        consumer = skipping()
        consumer.after(ASKED, wait=wait, unless=unless)(nothing)
        return consumer.spec

    assert (
        spec("4h", ANSWERED)
        == spec(" 4 Hours", [" Question.Answered"])
        == spec(timedelta(hours=4), {ANSWERED})
    )


@pytest.fixture
def rag():
    consumer = skipping()
    consumer.on("card.published", debounce="2m", max_wait="5m", unless="card.archived")(nothing)
    consumer.on("card.updated", debounce="2m", max_wait="5m", unless="card.archived")(nothing)
    consumer.on("card.verified")(lambda event, context: None)
    return consumer


def test_a_debounce_keeps_its_time(rag):
    saves = [
        make_event("card.published" if at else "card.updated", at=at) for at in (0, 100, 200, 290, 400, 900)
    ]
    results = run(rag, saves, until=1000)
    assert outcomes(results) == [*["superseded"] * 3, "done", "done", "waiting"]
    assert seconds(results)[3:5] == [300, 520]


def test_without_until_a_debounce_ends_after_the_last_event(rag):
    kinds = ["updated", "updated", "verified", "updated", "archived", "updated", "updated"]
    results = run(rag, [make_event(f"card.{kind}") for kind in kinds])
    assert outcomes(results) == ["superseded", "done", "done", "cancelled", "unwanted", "superseded", "done"]


@pytest.mark.parametrize(
    ("answered_at", "until", "outcome"),
    [
        ("3h", "5h", "cancelled"),
        ("4h", "5h", "cancelled"),
        ("4h1s", "5h", "done"),
        ("9h", "4h", "done"),
        ("9h", "3h", "waiting"),
        ("9h", None, "cancelled"),
    ],
)
def test_a_timer_keeps_its_time(answered_at, until, outcome):
    desk = Consumer("desk", late="deliver")
    desk.after(ASKED, wait="4h", unless=ANSWERED)(nothing)
    asked, _ = run(desk, [make_event(ASKED, "q1"), make_event(ANSWERED, "q1", at=answered_at)], until=until)
    assert (asked.outcome, asked.timers["nothing"].at) == (
        outcome,
        timedelta(hours=4) if outcome == "done" else None,
    )


def test_events_arrive_and_are_dated_by_their_times_whatever_their_order():
    seen, consumer = [], skipping()
    consumer.on("*")(lambda event, context: seen.append((f"{event.created_at:%M:%S}", context.order)))
    results = run(consumer, [make_event("card.updated", at=at) for at in ("2m", "1m", "1h")], until="10m")
    assert (seen, outcomes(results)) == ([("01:00", "next"), ("02:00", "next")], ["done", "done", "unsent"])


@pytest.mark.parametrize(("rate", "gap"), [("2/s", 0.51), ("1/h", 3672)])
def test_a_rate_keeps_its_time(rate, gap):
    consumer = skipping(rate=rate)
    consumer.on("*")(nothing)
    results = run(consumer, [make_event("card.updated", name) for name in "abc"], until="3h")
    assert [each.at.total_seconds() for each in results] == pytest.approx([0, gap, 2 * gap])


def test_a_batch_keeps_its_time_and_a_timer_beside_it():
    consumer = skipping()
    consumer.batch("card.*", size=3, wait="10m")(lambda batch: None)
    consumer.after(ASKED, wait="1m")(nothing)
    events = [make_event("card.updated", f"c{at}", at=at) for at in (10, 20, 30, 40)]
    assert seconds(run(consumer, [*events, make_event(ASKED)], until="1h")) == [30, 30, 30, 640, 60]


@pytest.mark.parametrize(("error", "retries", "at"), [(ValueError(), 5, 25), (RetryLater("1h"), None, 7200)])
@pytest.mark.parametrize("as_timer", [False, True])
def test_retries_keep_their_time_and_their_steps(error, retries, at, as_timer):
    paid, errors, consumer = [], [error, error], skipping()

    def handle(event, context):
        context.step("pay", paid.append, 1)
        if errors:
            raise errors.pop()

    (consumer.after("*", wait=0) if as_timer else consumer.on("*"))(handle)
    [ran] = run(consumer, [make_event("card.updated")], until="1d", retries=retries)
    assert (ran.outcome, ran.at.total_seconds(), ran.steps, paid) == ("done", at, ("pay",), [1])


@pytest.mark.parametrize(
    ("steps", "error", "words"),
    [
        (lambda step: [step("a", int), step("a", int)], ConsumerError, '"a" is used twice'),
        (lambda step: step("a", 3), ConsumerError, "Give it the function"),
        (lambda step: step(int, 3), ConsumerError, "comes first"),
        (lambda step: [step(str(number), int) for number in range(101)], GiveUp, '"100" is one too many'),
    ],
)
def test_a_step_that_cannot_work_says_why(steps, error, words):
    consumer = skipping()
    consumer.on("*")(lambda event, context: steps(context.step))
    with pytest.raises(error, match=words):
        run(consumer, [make_event("card.updated")])


def test_a_batch_has_no_steps():
    consumer = skipping()
    consumer.batch("*")(lambda batch: batch[0][1].step("a", int))
    with pytest.raises(ConsumerError, match="batch handler"):
        run(consumer, [make_event("card.updated")])


class Card(BaseModel):
    model_config = ConfigDict(strict=True)
    title: str
    saved_at: datetime | None = None


class CardData(BaseModel):
    card: Card


class CardEvent(Event[CardData]):
    pass


Alias = TypeAliasType("Alias", Event[CardData])  # what `type Alias = …` makes


def typed(event: Event[CardData], context):
    assert (event.data.card.title, event.data.card.saved_at.year, event.object_id) == ("A", 2026, "c1")


def typed_as_text(event: "Event[CardData]", context):
    typed(event, context)


@pytest.mark.parametrize("handler", [typed, typed_as_text])
def test_an_annotation_makes_data_that_model_and_parks_what_does_not_fit(handler):
    consumer = skipping()
    consumer.on("*")(handler)
    good = make_event("card.updated", data={"card": {"title": "A", "saved_at": "2026-01-01T00:00:00Z"}})
    bad, thin = (
        make_event("card.updated", "c2", data={"card": {}}),
        make_event("card.updated", "c3", data=None),
    )
    results = run(consumer, [good, bad, thin], retries=3)
    assert outcomes(results) == ["done", "parked", "parked"]
    assert "data.card.title" in str(results[1].errors[0]) and "thin" in str(results[2].errors[0])


def test_only_a_model_that_cannot_be_found_fails_the_import():
    def plain(event: "Missing", context): ...  # noqa: F821
    def modelled(event: "Event[Missing]", context): ...  # noqa: F821

    consumer = skipping()
    consumer.on("card.*")(plain)
    assert consumer.spec.masks == ("card.*",)
    consumer.on("question.*")(modelled)
    with pytest.raises(ConsumerError, match="TYPE_CHECKING"):
        _ = consumer.spec


def test_an_event_without_an_object_has_no_object_id():
    with pytest.raises(InboxError, match="no object"):
        _ = make_event("export.finished", None).object_id


def test_run_holds_an_overdue_timer_as_the_processor_does():
    app, paged = Consumer("desk", late="deliver"), []
    app.after(ASKED, wait="4h", unless=ANSWERED, name="page")(lambda e, c: paged.append(e.id))
    run(
        app,
        [
            make_event(ASKED, "q1", at="5h", created_at="2026-01-01T00:00:00Z"),
            make_event(ANSWERED, "q1", at="5h", created_at="2026-01-01T01:00:00Z"),
        ],
        until="6h",
    )
    assert paged == []


@pytest.mark.parametrize(
    "annotation", [CardEvent, Alias, Annotated[Event[CardData], "x"]], ids=["subclass", "alias", "annotated"]
)
def test_other_spellings_of_a_typed_event(annotation):
    app, got = Consumer("app", late="skip"), []

    def handle(event: annotation, context):
        got.append(type(event.data))

    app.on("card.*")(handle)
    run(app, [make_event("card.updated")])
    assert got == [CardData]


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_an_unawaited_async_step_is_not_done():
    app, sent = Consumer("app", late="deliver"), []

    async def notify():
        sent.append(1)

    @app.on("card.*")
    def handle(event, context):
        context.step("notify", notify)

    [ran] = run(app, [make_event("card.updated")], retries=0)
    assert (sent, ran.outcome, "was not awaited" in str(ran.errors[0])) == ([], "retrying", True)


def test_run_with_a_real_body():
    body = make_event("card.updated", created_at="2026-06-01T00:00:00Z").model_dump_json()
    event = Event.from_body(body.replace('"evt_', '"evt_x'))
    app = Consumer("app", late="skip")
    app.on("card.updated", debounce="2m")(lambda e, c: None)
    app.after("card.updated", wait="1h", name="t")(lambda e, c: None)
    [ran] = run(app, [event], until="5h")
    assert (ran.outcome, ran.timers["t"].outcome) == ("done", "done")
