"""What the commands and the console say of running, postponed, replayed and grouped work."""

import json

import pytest

from sursa_inbox import GiveUp, RetryLater, clock
from sursa_inbox_tools.operations import causes
from tests.integration import test_batches
from tests.support.console import Browser
from tests.support.world import ids

pytestmark = pytest.mark.in_memory


def lines(world, *arguments):
    return [json.loads(line) for line in world.cli(*arguments, "--json").splitlines() if line.startswith("{")]


def shown(world, event):
    return lines(world, "show", event["id"])[0]["consumers"]["app"]


def page(world, event):
    return Browser(world).text(f"/event?id={event['id']}")


def while_running(world, app, event, look):
    """What `look` returns during the call, which then succeeds."""
    seen = []
    app.on(event, lambda: seen.append(world.as_function(None, look)))
    world.deliver(event)
    return seen[0]


def test_a_running_handler_is_running_and_has_not_failed(world):
    app, event = world.consumer(), world.event()
    view, text, html = while_running(
        world, app, event, lambda: (shown(world, event), world.cli("show", event["id"]), page(world, event))
    )
    assert (view["outcome"], view["errors"], bool(view["running_since"])) == ("running", [], True)
    assert "running" in text and "Running since" in html and "died" not in text + html
    assert "Retry" not in html


def test_a_skip_during_a_call_warns_and_is_recorded_as_too_late(world):
    app, event = world.consumer(), world.event()
    plan = while_running(world, app, event, lambda: world.cli("skip", event["id"], "--consumer=app", "--yes"))
    assert "running" in plan
    assert (world.outcome(event), lines(world, "actions")[0]["outcome"]) == ("done", "too-late")
    assert "too late" in page(world, event)


def test_a_wait_that_the_handler_asked_for_is_no_failure(world):
    app, event = world.consumer(), world.event()
    app.on(event, RetryLater(600))
    world.deliver(event)
    view = shown(world, event)
    assert (view["outcome"], view["errors"]) == ("postponed", [])
    assert "asked" in view["why"] and view["retry_at"] in view["why"]
    assert "retry --all" not in world.cli("lanes")
    assert "Retry" not in page(world, event) + Browser(world).text("/failures")


def test_lanes_behind_a_breaker_are_grouped_and_retried_with_the_error_that_opened_it(world):
    app = world.consumer()
    app.always = ConnectionError("refused")
    for number in range(50):
        world.deliver(world.event(object_id=f"c{number}", gap=0))
    assert len(app.calls) < 50
    [cause] = {each["cause"] for each in lines(world, "lanes")}
    plan = world.cli("retry", "--all", "--consumer=app", "--cause", cause, "--dry-run")
    assert "Retry 50 lanes" in plan and "ConnectionError" in plan and cause not in plan
    assert "refused" in Browser(world).text("/failures")


def test_a_group_that_has_cleared_is_said_to_be_done(world):
    app, browser = world.consumer(), Browser(world)
    events = [world.event(object_id=each) for each in "ab"]
    app.on(events[0], GiveUp("one"))
    app.on(events[1], GiveUp("another cause"))
    world.deliver(*events)
    link = "/plan/retry-group?consumer=app&cause=" + lines(world, "lanes", "--object=card:a")[0]["cause"]
    world.cli("retry", events[0]["id"], "--consumer=app", "--yes")
    world.process()
    assert "any longer" in browser.text(link)


@pytest.mark.parametrize("command", [("skip", "--consumer=app"), ("erase",)])
def test_a_repair_names_its_event_and_is_not_made_twice(world, command):
    app, event = world.consumer(), world.event()
    app.on(event, GiveUp("no"))
    world.deliver(event)
    world.cli(*command, event["id"], "--yes")
    assert "already" in world.cli(*command, event["id"], "--yes")
    [record] = lines(world, "actions")
    assert event["id"] in record["summary"] and "card:c1" in record["summary"]
    assert "Skip" not in page(world, event).replace("Skip to the content", "").split("Who did what")[0]


def test_a_replay_keeps_the_earlier_runs_and_says_what_is_not_kept(world):
    app, event = world.consumer(), world.event()
    app.on(event, *[OSError(f"try {number}") for number in range(1, 6)])
    world.deliver(event)
    world.run_for(3600)
    for runs in range(2, 8):
        world.cli("replay", event["id"], "--consumer=app", "--yes")
        world.process()
        view = shown(world, event)
        assert [each["run"] for each in (*view["earlier"], view)] == list(range(1, runs + 1))[-5:]
        if runs == 2:
            assert [each["attempt"] for each in view["earlier"][0]["errors"]] == [3, 4, 5]
            for text in (world.cli("show", event["id"]), page(world, event)):
                assert "2 earlier failures not kept" in text and "try 5" in text
    assert "2 earlier runs not kept" in page(world, event)


def test_each_attempt_keeps_how_long_it_waited_and_ran(world):
    app, event = world.consumer(), world.event()

    def fail_slowly():
        clock.sleep(2)
        raise OSError

    app.on(event, fail_slowly, lambda: clock.sleep(3))
    world.post(event)
    world.time.advance(7)
    world.run_for(60)
    view = shown(world, event)
    assert (view["errors"][0]["waited"], view["errors"][0]["ran"], view["ran"]) == pytest.approx(
        (7, 2, 3), abs=0.1
    )
    assert view["waited"] < 2, "the pause before a retry is on purpose"
    assert "ran 3" in world.cli("show", event["id"]) and "ran 3" in page(world, event)


def backlog(world, objects):
    world.cli("pause", "app", "--yes")
    world.deliver(*(world.event(object_id=f"c{number}", gap=0) for number in range(objects)))
    world.time.advance(hours=2)
    world.cli("resume", "app", "--yes")


def test_the_throughput_of_an_old_backlog_is_told_with_its_limit(world):
    world.consumer(rate="6/min")
    backlog(world, 80)
    world.run_for(400)
    [app] = lines(world, "status")[0]["consumers"]
    assert (round(app["events_a_minute"]), app["limited_by"]) == (6, "rate")
    assert app["waited"]["median"] > 7200
    assert "The limit is its rate" in world.cli("status") and "The limit is its rate" in Browser(world).text(
        "/"
    )
    assert world.logged("consumer_behind")[-1]["limited_by"] == "rate"


@pytest.mark.parametrize(
    ("options", "objects", "limit"), [({"concurrency": 1}, 60, "concurrency"), ({}, 1, "handler")]
)
def test_a_slow_consumer_that_is_behind_names_its_limit(world, options, objects, limit):
    app, seen = world.consumer(**options), []

    def slowly():
        clock.sleep(5)
        if len(app.calls) == 30:
            seen.extend(world.as_function(None, lambda: lines(world, "status")[0]["consumers"]))

    app.always = slowly
    for number in range(60):
        world.post(world.event(object_id=f"c{number % objects}", gap=0))
    world.run_for(500)
    assert (seen[0]["limited_by"], seen[0]["ran"]["p95"]) == (limit, pytest.approx(5, abs=0.1))
    assert lines(world, "status")[0]["consumers"][0]["limited_by"] is None
    assert world.logged("consumer_behind")[1]["limited_by"] == limit


def test_the_overview_starts_with_parked_lanes_and_a_failing_receipt(world):
    world.connect(reader=False)
    app, event = world.consumer(), world.event()
    app.on(event, GiveUp("no"))
    world.deliver(event)
    world.reconcile(24 * 60)
    top = Browser(world).text("/").partition("Last delivery")[0]
    assert "1 lane is parked" in top and "The audit fails for 1 day" in top

    world.cli("retry", event["id"], "--consumer=app", "--yes")
    world.process()
    assert "fails" not in Browser(world).text("/").partition("Last delivery")[0]
    assert "Repaired" in Browser(world).text("/audit")


def test_a_receipt_says_how_many_findings_it_leaves_out_and_is_found_a_month_later(world):
    world.connect(reader=False)
    app, day = world.consumer(), world.time.now().date()
    app.always = GiveUp("no")
    world.deliver(*(world.event(gap=0) for _ in range(55)))
    world.reconcile(24 * 60)
    world.time.advance(days=20)
    browser = Browser(world)
    text = browser.text(browser.link("/audit", f"/audit?day={day}#").partition("#")[0])
    assert "50 of its 55 failing findings" in text and f"--since {day} --until" in text
    assert "card.updated55 unfinished" in text
    assert "card:c1" in browser.text(browser.link(f"/audit?day={day}", "/events?since"))


def test_actions_of_one_instant_are_each_on_one_page(world):
    world.consumer()
    for number in range(63):
        world.cli("resume" if number % 2 else "pause", "app", "--yes", "--reason", f"<{number}>")
    browser = Browser(world)
    older = browser.link("/audit", "/audit?day=" + str(world.time.now().date())[:4] + "-12-30&amp;after")
    both = browser.text("/audit") + browser.text(older.partition("#")[0])
    assert [both.count(f"<{number}>") for number in range(63)] == [1] * 63


@pytest.mark.parametrize("typed", ["c7", "card:c7", " Card:c7 "])
def test_an_object_is_found_where_an_event_is_asked_for(world, typed):
    world.consumer()
    world.deliver(event := world.event(object_id="c7"))
    browser = Browser(world)
    assert event["id"] in world.cli("show", typed)
    assert "/object?type=card&id=c7" in browser.get(f"/find?q={typed}").location


def test_a_word_is_searched_for_and_a_space_after_it_changes_nothing(world):
    world.consumer()
    world.deliver(event := world.event(title="Refunds"))
    browser = Browser(world)
    assert event["id"] in world.cli("show", "refunds", code=1)
    assert event["id"] in browser.text(browser.get("/find?q=refunds").location)
    assert event["id"] in browser.text("/events?text=refunds+")
    assert ids(event) == [each["id"] for each in lines(world, "events", "--text", "refunds ")]


@pytest.mark.parametrize(
    ("query", "cause"),
    [("consumer=ap", "There is no consumer 'ap'"), ("since=today&until=today", "whole day")],
)
def test_a_filter_that_cannot_match_keeps_the_form_and_says_why(world, query, cause):
    world.consumer()
    text = Browser(world).text(f"/events?{query}", 400)
    assert cause in text and "Filters" in text


def test_each_event_of_a_running_batch_is_running_and_a_skip_of_it_warns(world):
    app, seen = test_batches.Batches(world, 10), []
    _, second = test_batches.backlog(world, "c1", "c1")

    def look():
        return shown(world, second), world.cli("skip", second["id"], "--consumer=app", "--dry-run")

    app.act = lambda _: seen.append(world.as_function(None, look))
    world.run_for(70)
    assert app.sizes == [2]
    view, plan = seen[0]
    assert (view["outcome"], "too late" in plan) == ("running", True), (view["note"], plan)


def test_a_skip_that_worked_is_not_called_too_late_after_five_replays(world):
    app, event = world.consumer(), world.event()
    app.on(event, GiveUp("no"))
    world.deliver(event)
    world.cli("skip", event["id"], "--consumer=app", "--yes")
    world.run_for(2)
    for _ in range(5):
        world.cli("replay", event["id"], "--consumer=app", "--yes")
        world.run_for(2)
    assert [each["outcome"] for each in lines(world, "actions") if each["what"] == "skip"] == ["completed"]


def test_the_record_of_a_retry_quotes_no_error_that_holds_a_trace_of_its_own(world):
    app = world.consumer()
    app.always = OSError(f"the server said{causes.FRAME}Merger with Acme")
    world.deliver(event := world.event())
    [cause] = {each["cause"] for each in lines(world, "lanes")}
    world.cli("retry", "--all", "--consumer=app", "--cause", cause, "--detach", "--yes")
    world.cli("erase", event["id"], "--yes")
    assert "Merger" not in world.cli("actions", "--json")
