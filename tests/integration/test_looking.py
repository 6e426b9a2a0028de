"""`status`, `events`, `show` and `lanes`."""

import json
import re
from datetime import timedelta

import pytest

from sursa_inbox import GiveUp, clock
from sursa_inbox.consumers.calls import Failed
from sursa_inbox_tools import terminal
from sursa_inbox_tools.cli.main import COMMANDS
from sursa_inbox_tools.dev.functions import queue_batch
from tests.support.command import run
from tests.support.world import ids

NASTY = "\x1b[2J\x9b31m\u202e[bold]{x}\r"


@pytest.fixture
def story(world):
    world.connect(reader=False)
    app, _ = world.consumer(), world.consumer("audit", "card.*", late="deliver")
    events = {
        "done": world.event(title="Crème brûlée"),
        "missed": world.event("card.verified", "c2", title="Crème"),
    }
    events["withheld"] = world.event("comment.created", "k1", listed=False)
    world.deliver(events["done"])
    world.reconcile(120)
    events |= {"parked": world.event(object_id="c3", title=NASTY), "behind": world.event(object_id="c3")}
    events |= {"retrying": world.event("question.unanswered", NASTY)}
    app.on(events["parked"], GiveUp(NASTY))
    app.on(events["retrying"], ValueError("try again"))
    for name in ("parked", "behind", "retrying"):
        world.time.advance(1)
        world.deliver(events[name])
    return events


def listed(world, *arguments):
    return [json.loads(line) for line in world.cli(*arguments, "--json").splitlines() if line.startswith("{")]


def test_each_filter(world, story):
    filters = {
        "--since 2s": "retrying behind parked",
        "--until 1h": "done",
        "--type Card.Verified --type question.*": "retrying missed",
        "--object card:c3": "behind parked",
        "--source FEED --type card.*": "missed",
        "--state withheld": "withheld",
        "--state parked": "parked",
        "--state wait --object card:c3": "behind parked",
        "--state wait --consumer audit": "",
        "--state done --consumer App": "missed done",
        "--consumer audit --limit 2": "behind parked",
        "--text CRÈME": "missed done",
    }
    names = {event["id"]: name for name, event in story.items()}
    found = {
        flags: " ".join(names[line["id"]] for line in listed(world, "events", *flags.split()))
        for flags in filters
    }
    assert found == filters
    assert len(listed(world, "events", "--state", "wait")) == 3


def test_follow_prints_each_new_event_once(world, story, monkeypatch):
    new = []

    def a_second_passes(seconds):
        if len(new) == 3:
            raise KeyboardInterrupt
        new.append(world.event())
        world.post(new[-1])

    world.time.advance(1)
    monkeypatch.setattr(clock, "sleep", a_second_passes)
    assert [line["id"] for line in listed(world, "events", "--follow")] == ids(*new)


def test_show_has_the_body_and_each_consumers_attempts_errors_and_outcome(world, story):
    [shown] = listed(world, "show", story["parked"]["id"])
    assert json.loads(shown["body"]) == story["parked"]
    app, audit = shown["consumers"]["app"], shown["consumers"]["audit"]
    assert (app["outcome"], app["attempts"], app["errors"][0]["message"], audit["outcome"]) == (
        "parked",
        1,
        f"GiveUp: {NASTY}",
        "done",
    )
    assert f"app: waiting, behind {story['parked']['id']}" in world.cli(
        "show", f" {story['behind']['id'].upper()} "
    )
    assert "The body is not stored" in world.cli("show", story["withheld"]["id"])
    assert "There is no event" in world.cli("show", "evt_none", code=1)


def test_lanes_says_what_is_stuck_why_since_when_and_how_many_wait(world, story):
    world.time.advance(minutes=5)
    output = world.cli("lanes")
    assert (
        f"app  card:c3  parked on {story['parked']['id']}, stuck for 5 min, 1 attempt, 2 events waiting"
        in output
    )
    assert "ValueError: try again" in output
    assert listed(world, "lanes", "--consumer", "audit") == []


def test_status_has_it_all_on_one_screen(world, story):
    output = world.cli("status")
    for line in (
        "active at the last check",
        r"Last delivery +0 s ago",
        "on; the checkpoint is 15 min old",
        "·{21}▂▃?·?█ +6 events",
        "1 withheld",
        r"app +running +3 +1 +1",
    ):
        assert re.search(line, output), output
    assert len(output.splitlines()) <= 24
    world.cli("connect", "--no-store-admin-key", "-y")
    assert "OFF, as there is no admin key" in world.cli("status")


def test_text_from_an_event_stays_text_and_no_list_scans(world, story):
    commands = (
        ["events"],
        ["lanes"],
        ["status"],
        ["show", story["parked"]["id"]],
        ["show", story["retrying"]["id"]],
    )
    output = "".join(
        world.cli(*command, *flags, color=True) for command in commands for flags in ([], ["--json"])
    )
    assert "[bold]{x}" in output
    assert all(character.isprintable() for character in output.replace("\n", ""))
    assert "Scan" not in {call.operation for call in world.calls}


def test_every_command_has_an_example_in_its_help(world):
    for name in COMMANDS:
        assert f"  sursa-inbox {name}" in world.cli(name, "--help") or name == "demo"


def test_a_stack_that_cannot_be_reached_gives_the_cause_and_no_traceback(tmp_path):
    (tmp_path / "samconfig.toml").write_text("[default.global.parameters]")
    for words, flags in {
        "Which stack?": [],
        "no environment 'prod'": ["--config-env", "prod"],
        "--profile": ["--stack-name", "s", "--profile", "none"],
    }.items():
        result = run("status", *flags, cwd=tmp_path)
        assert (result.returncode, words in result.stderr, "Traceback" in result.stderr) == (1, True, False)


def test_a_mistyped_consumer_and_a_stopped_sweeper_do_not_pass_for_good_news(world, story):
    for command in ("lanes", "events"):
        assert "The stack has: app, audit" in world.cli(command, "--consumer", "ap", code=1)
    assert "Sweeper" not in world.cli("status")
    world.time.advance(hours=1)
    output = world.cli("status")
    assert re.search(r"work has been due for (59|58) min", output)
    assert re.search(r"app +overdue", output)
    assert re.search(r"audit +running", output)


def test_status_does_not_say_running_while_the_sweeper_reminds_a_dead_processor(world):
    world.consumer()
    world.post(world.event())
    for _ in range(4):
        world.time.advance(minutes=1)
        world.sweep()
    assert re.search(r"app +overdue", world.cli("status"))
    world.process()
    assert listed(world, "status")[0]["overdue_since"] is None


def test_status_shows_since_when_each_consumer_gets_every_event(world):
    for name in ("first", "second"):
        world.consumer(name)
        world.deliver(world.event(gap=3600))
    first, second = (each["receives_since"] for each in listed(world, "status")[0]["consumers"])
    assert first < second
    assert re.search(rf"second .+ {second}", world.cli("status"))


@pytest.mark.parametrize(
    ("cause", "lane_state", "consumer_state", "words"),
    [
        ("pause", "paused", "paused", "is paused"),
        ("hold", "resting", "resting", "answered 429"),
        ("break", "not-loaded", "not loaded", "consumers.app does not load"),
        ("remove", "not-loaded", "removed", "no longer deployed"),
    ],
)
def test_every_command_gives_the_same_reason_for_a_wait(world, cause, lane_state, consumer_state, words):
    world.consumer()
    world.cli("pause", "app", "-y")
    world.deliver(event := world.event())
    if cause != "pause":
        world.inbox.pauses.resume("app")
    if cause == "hold":
        world.inbox.consumer_states.hold("app", world.time.now() + timedelta(hours=1))
    if cause in ("break", "remove"):
        del world.consumers["app"]
        world.broken = {"consumers.app": Failed("SyntaxError", "")} if cause == "break" else {}
    world.time.advance(minutes=10)

    [lane], [status] = listed(world, "lanes"), listed(world, "status")
    assert (lane["state"], lane["event"]) == (lane_state, event["id"])
    assert (status["consumers"][0]["state"], status["overdue_since"]) == (consumer_state, None)
    assert words in status["consumers"][0]["why"]
    for command in (["lanes"], ["events"], ["show", event["id"]]):
        assert words in world.cli(*command)


def test_show_says_that_a_handler_is_running(world):
    app, event, seen = world.consumer(), world.event(), []
    world.cli("pause", "app", "-y")
    world.deliver(event)
    app.on(event, lambda: seen.append(world.cli("show", event["id"])))
    world.cli("resume", "app", "-y")
    world.process()
    assert "running since" in seen[0]


def test_a_lane_of_format_1_shows_before_the_sweeper_has_moved_it(world):
    world.consumer().always = GiveUp("no")
    world.deliver(event := world.event())
    key = ("object#card:c1", "lane#app")
    world.inbox.table.update(key, {"format": 1, "agenda": "parked", "due_at": "2026-01-01T00:00:00.000000Z"})
    assert [lane["event"] for lane in listed(world, "lanes", "--consumer", "APP")] == ids(event)
    assert listed(world, "status")[0]["consumers"][0]["parked"] == 1
    assert ids(*listed(world, "events", "--state", "parked")) == ids(event)


@pytest.mark.in_memory
def test_status_and_events_agree_on_15_lanes_that_retry_after_an_outage(world):
    app = world.consumer()
    app.always = ValueError("the database is down")
    events = [world.event(object_id=f"c{number}") for number in range(15)]
    for event in events:
        world.post(event)
        world.invoke("Processor", queue_batch(world.take(world.resources.queue)))
    assert {lane["state"] for lane in listed(world, "lanes")} == {"retrying", "resting"}
    [status] = listed(world, "status")
    assert status["consumers"][0]["retrying"] == 15
    assert sorted(ids(*listed(world, "events", "--state", "retrying"))) == sorted(ids(*events))
    assert "circuit breaker is open" in world.cli("status")
    app.always = None
    assert "Retry 15 lanes" in world.cli("retry", "--all", "--consumer", "app", "-y")
    world.process()
    assert sorted(app.done) == sorted(ids(*events))


def test_a_piped_table_is_plain_and_uncut(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    cell = "[bold]:smile: " + "x" * 300
    terminal.table(["NAME", "N"], [[cell, "1"], ["\x1b[2J", "22"]], right_aligned=["N"])
    lines = capsys.readouterr().out.splitlines()
    assert [line.split() for line in lines] == [["NAME", "N"], [*cell.split(), "1"], ["\\x1b[2J", "22"]]
