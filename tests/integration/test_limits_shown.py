"""What an operator sees of a consumer's rate and batch, and when waiting for them is trouble."""

import json
from datetime import datetime, timedelta

import pytest

from sursa_inbox import Consumer, RetryLater
from sursa_inbox_tools.wording import rate
from tests.support.memory_world import MemoryWorld

MINUTE = timedelta(minutes=1)


@pytest.fixture
def world(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with MemoryWorld().running() as world:
        yield world


@pytest.fixture
def unfinished_minutes(world, monkeypatch):
    """What the next sweep measures for the Unfinished alarm."""
    measured = {}
    monkeypatch.setattr("sursa_inbox.inbox.measure", lambda _, **values: measured.update(values))
    world.cold_start()

    def read():
        world.sweep()
        return measured.pop("UnfinishedAge") / 60

    return read


def status(world):
    return json.loads(world.cli("status", "--json"))["consumers"][0]


def paced(world):
    app, events = world.consumer(rate="6/h"), [world.event(object_id=f"c{n}", gap=0.01) for n in range(6)]
    world.deliver(*events)
    return app, events


def digest(world, handler):
    world.consumers["app"] = Consumer("app", late="deliver")
    world.consumers["app"].batch("*", size=10, wait="1h")(handler)
    world.deliver(event := world.event(), world.event())
    return event


def test_a_backlog_that_moves_at_its_rate_is_no_trouble_and_ends_when_status_says(world, unfinished_minutes):
    app, events = paced(world)
    world.wait(MINUTE, minutes=27)
    shown = status(world)
    assert (shown["rate"], shown["waiting"], shown["overdue_since"]) == ("6/h", 3, None)
    waiting = next(each["id"] for each in events if each["id"] not in app.done)
    for command in (["status"], ["lanes"], ["show", waiting]):
        assert "waiting for its rate of 6/h" in world.cli(*command)
    assert unfinished_minutes() == 0
    world.wait(MINUTE, seconds=(datetime.fromisoformat(shown["ends_at"]) - world.time.now() - MINUTE).seconds)
    assert len(app.done) == 5
    world.wait(MINUTE, minutes=5)
    assert len(app.done) == 6


def test_a_paced_consumer_that_stands_still_is_overdue_and_unfinished(world, unfinished_minutes):
    paced(world)
    world.time.advance(minutes=27)
    assert status(world)["overdue_since"] and status(world)["ends_at"] is None
    assert 15 < unfinished_minutes() < 18


def test_a_paced_consumer_that_calls_at_its_rate_but_fails_is_unfinished(world, unfinished_minutes):
    app, _ = paced(world)
    app.always = ValueError("down")
    world.wait(MINUTE, minutes=13)
    assert unfinished_minutes() < 5
    world.wait(MINUTE, minutes=15)
    assert unfinished_minutes() > 15


def test_a_wait_that_is_asked_for_deep_in_a_paced_backlog_counts_from_then(world, unfinished_minutes):
    app, _ = paced(world)
    world.wait(MINUTE, minutes=27)
    app.always = RetryLater(30)
    world.wait(MINUTE, minutes=8)
    assert unfinished_minutes() < 8
    world.wait(MINUTE, minutes=15)
    assert unfinished_minutes() > 15


def test_filling_a_batch_is_no_trouble_until_the_batch_is_due(world, unfinished_minutes):
    event = digest(world, lambda batch: None)
    world.wait(10 * MINUTE, minutes=50)
    shown = status(world)
    assert (shown["batch"], shown["waiting"], shown["overdue_since"]) == ({"size": 10, "wait": 3600}, 2, None)
    for command in (["status"], ["lanes"], ["show", event["id"]]):
        assert f"filling a batch until {shown['ends_at']}" in world.cli(*command)
    assert unfinished_minutes() == 0
    world.time.advance(minutes=26)
    assert status(world)["overdue_since"]
    assert 15 < unfinished_minutes() < 17


def test_a_batch_that_keeps_failing_is_unfinished(world, unfinished_minutes):
    digest(world, lambda batch: 1 / 0)
    world.wait(minutes=60)
    assert unfinished_minutes() < 5
    world.wait(4 * MINUTE, minutes=20)
    assert unfinished_minutes() > 15


def test_status_shows_a_detached_job_until_its_work_has_run(world):
    paced(world)
    world.wait(MINUTE, minutes=70)
    world.cli("replay", "--consumer", "app", "-y", "--detach")
    world.wait(MINUTE, minutes=5)
    assert "for app: 1 object ran, 5 waiting" in world.cli("status")
    world.wait(MINUTE, minutes=60)
    assert "replay-" not in world.cli("status")


@pytest.mark.parametrize(
    ("interval", "text"), [(1 / 3, "3/s"), (0.6, "100/min"), (600, "6/h"), (7, "0.143/s")]
)
def test_a_rate_is_shown_in_a_unit_that_suits_it(interval, text):
    assert rate(interval) == text
