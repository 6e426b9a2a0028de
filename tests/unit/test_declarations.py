"""What people type into a declaration."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from sursa_inbox import Consumer, Mirror, RetryLater
from sursa_inbox.consumers.modules import Declared, combine
from sursa_inbox.errors import ConsumerError


def app(name="app", **options):
    consumer = Consumer(name, late="skip", **options)
    consumer.on("*")(lambda event, context: None)
    return consumer


def mirror(name="app", **options):
    copy = Mirror(name, "card", **options)
    copy.sync(lambda object_id, current: None)
    return copy


def batched(**options):
    consumer = Consumer("app", late="skip")
    consumer.batch("card.*", **options)(lambda batch: None)
    return consumer


both = pytest.mark.parametrize("declare", [app, mirror])
RATES = {
    1 / 3: ["3/s", "3/sec", "3 per second", " 3 / S ", "3 requests a second", "3 req/s", "180/min", "30/10s"],
    6: ["10/m", "10/min", "10 Per Minute", "600/h", "600 an hour", "1 every 6 seconds", "14400/day"],
    2: ["0.5/s"],
    3600: ["1/h"],
}


@both
def test_every_spelling_of_a_rate_gives_the_same_interval(declare):
    for interval, spellings in RATES.items():
        assert {rate: declare(rate=rate).spec.interval for rate in spellings} == pytest.approx(
            dict.fromkeys(spellings, interval)
        )


@pytest.mark.parametrize(
    "span", [300, 300.0, Decimal(300), timedelta(minutes=5), "300", "5m", "5 min", " 5 Minutes\n", "4m60s"]
)
def test_every_spelling_of_a_span_means_the_same_everywhere(span):
    for spec in (declare(timeout=span, retry_for=span).spec for declare in (app, mirror)):
        assert (spec.timeout, spec.retry_for) == (300, timedelta(minutes=5))
    assert (batched(wait=span).spec.batch_wait, RetryLater(span).seconds) == (300, 300)


@both
@pytest.mark.parametrize(
    ("option", "values", "fix"),
    [
        ("rate", [3, "3", True, "", "fast", "-1/s", "3/", "3/0s", "1,500/h", "3/month"], '"3/s", "10/min"'),
        ("rate", ["0/s"], "sursa-inbox pause"),
        ("rate", ["10/M"], "minutes or months"),
        ("rate", ["1/day", "5000/s"], '"1/h" to "1000/s"'),
        ("concurrency", [0, -1, 33, True, 2.5, "2"], "whole number from 1 to 32"),
        ("timeout", [True, None, "", "1:30", "5 lightyears", "-5m", 10**400], "a timedelta, or text"),
        ("timeout", [0, -1, "11m", "nan", float("inf")], "to 600 seconds"),
        ("retry_for", ["1M"], "minutes or months"),
        ("retry_for", ["366d"], "365d"),
        ("formerly", ["app"], "its own name"),
        ("formerly", [["a", "b"]], "Give one name"),
        ("formerly", ["", "my app", True], "letters, digits"),
    ],
)
def test_a_bad_argument_is_an_error_that_names_it_and_the_fix(declare, option, values, fix):
    for value in values:
        with pytest.raises(ConsumerError, match=f"{option}.*{fix}"):
            declare(**{option: value})


def two_hooks():
    consumer = app()
    for _ in range(2):
        consumer.on_failure(lambda error, event, context: None)


async def stream(batch):
    yield


@pytest.mark.parametrize(
    ("mistake", "fix"),
    [
        (lambda: batched(size=1001), "size.*1 to 1000"),
        (lambda: batched(size=True), "size.*whole number"),
        (lambda: batched(wait="25h"), "wait.*1d"),
        (lambda: batched().on("a.*")(lambda event, context: None), "both a batch handler and `on`"),
        (lambda: app().batch("a.*")(lambda batch: None), "both a batch handler and `on`"),
        (lambda: batched().batch("a.*")(lambda batch: None), "two batch handlers"),
        (lambda: app().batch(lambda batch: None), r"@consumer\.batch\("),
        (lambda: app().batch("*")(lambda event, context: None), r"one argument: \(batch\)"),
        (lambda: app().batch("*")(stream), "yield"),
        (lambda: mirror().batch("*"), "sync_batch"),
        (lambda: mirror().sync_batch(lambda cards: None), r"sync_batch\(size="),
        (lambda: mirror().sync_batch()(lambda cards: None), "two sync functions"),
        (lambda: Mirror("m", "card").sync_batch()(lambda object_id, current: None), "one argument"),
        (lambda: app().on_failure(lambda error: None), r"\(error, event, context\)"),
        (lambda: app().on_failure(), "without"),
        (two_hooks, "Call both from one"),
        (lambda: RetryLater(None), "a timedelta, or text"),
        (lambda: RetryLater("1M"), "minutes or months"),
        (lambda: RetryLater("31d"), "30 days"),
        (lambda: RetryLater(1, whole_consumer="no"), "True or False"),
    ],
)
def test_a_mistake_around_a_handler_is_an_error_that_names_the_fix(mistake, fix):
    with pytest.raises(ConsumerError, match=fix):
        mistake()


@both
def test_a_renamed_consumer_is_stored_under_its_former_name(declare):
    spec = declare("new", formerly="old", concurrency=2).spec
    assert (spec.name, spec.label, spec.concurrency) == ("old", "new", 2)


def catalog_of(*consumers):
    specs = (replace(each.spec, module="consumers.a") for each in consumers)
    return combine({"consumers.a": tuple(Declared(spec, spec.module, False) for spec in specs)})


@pytest.mark.parametrize(
    ("name", "formerly", "fix"),
    [
        ("old", None, '"new" has formerly="old", but a consumer still has that name'),
        ("OLD", None, "still has that name"),
        ("other", "new", '"other" has formerly="new", but'),
        ("other", "old", '"new" and "other" both have formerly="old"'),
        ("new", None, 'Two consumers are named "new"'),
    ],
)
def test_two_consumers_cannot_share_a_present_or_former_name(name, formerly, fix):
    catalog = catalog_of(app("new", formerly="old"), app(name, formerly=formerly))
    assert not catalog.specs
    assert fix in catalog.broken["consumers.a"].cause


def test_a_rename_may_change_just_the_letter_case():
    assert list(catalog_of(app("search", formerly="Search"), app("b", formerly="a")).specs) == ["Search", "a"]
