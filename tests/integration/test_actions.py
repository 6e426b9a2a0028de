"""The record of operators' changes, and what a viewer sees."""

import json

import pytest

from sursa_inbox import GiveUp
from sursa_inbox_tools.cli.main import COMMANDS, main
from sursa_inbox_tools.stack_lookup import READ_PREFIXES
from tests.support.world import Killed, aws_error

pytestmark = pytest.mark.in_memory


def lines(world, *command, **options):
    output = world.cli(*command, "--json", **options)
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def shown(world, event):
    [view] = lines(world, "show", event["id"])
    return [(each["what"], each["who"], each["reason"]) for each in view["actions"]]


def parked(world):
    app, event = world.consumer(), world.event()
    app.on(event, GiveUp("no"))
    world.deliver(event)
    return event


def pausing(call):
    return call.function == "Operator" and call.writes("controls")


def test_every_command_that_has_a_dry_run_and_a_stack_takes_a_reason():
    flags = {name: {each.name for each in main.get_command(None, name).params} for name in COMMANDS}
    changing = {name for name in flags if {"dry_run", "stack_name"} <= flags[name]}
    assert len(changing) >= 13
    assert {name for name in flags if "reason" in flags[name]} == changing


def test_a_skip_is_listed_with_who_when_and_why_and_show_names_it(world):
    event = parked(world)
    world.cli("skip", event["id"], "--consumer", "app", "--yes", "--reason", " bad\n data \x1b[2J")
    world.process()
    [action] = lines(world, "actions")
    assert action["at"] == f"{world.time.now():%Y-%m-%dT%H:%M:%SZ}"
    assert (action["face"], action["counts"], action["outcome"]) == ("command", {"events": 1}, "completed")
    assert shown(world, event) == [("skip", world.aws.caller, "bad data \x1b[2J")]
    for output in (world.cli("actions"), world.cli("show", event["id"])):
        assert f"skip by {world.aws.caller}" in output and "\x1b" not in output


def test_show_names_a_bulk_replay_only_on_the_events_that_it_ran(world):
    world.consumer()
    chosen, other = world.event(object_id="c1"), world.event(object_id="c2")
    world.deliver(chosen, other)
    world.cli("replay", "--consumer", "app", "--object", "card:c1", "--detach", "--yes", "--reason", "bug")
    world.wait(minutes=1)
    assert shown(world, chosen) == [("replay", world.aws.caller, "bug")]
    assert shown(world, other) == []
    assert lines(world, "actions")[0]["counts"] == {"events": 1, "objects": 1}


def test_show_names_who_retired_the_consumer(world):
    event = parked(world)
    del world.consumers["app"]
    world.time.advance(minutes=5)
    world.cli("retire", "app", "--yes", "--reason", "replaced")
    world.wait(minutes=1)
    assert shown(world, event) == [("retire", world.aws.caller, "replaced")]


def test_a_dry_run_a_refusal_and_nothing_to_do_leave_no_record(world):
    event = parked(world)
    world.cli("skip", event["id"], "--consumer", "app", "--dry-run", "--reason", "why not")
    world.cli("skip", event["id"], "--consumer", "app", input="n\n", code=1)
    world.cli("skip", event["id"], "--consumer", "nobody", "--yes", code=1)
    world.cli("resume", "app", "--yes")
    assert "Recovery is off" in world.cli("reconcile", code=1)
    assert "at most 500" in world.cli("pause", "app", "--yes", "--reason", "x" * 501, code=2)
    assert world.cli("actions") == "No change is recorded.\n"


def test_nothing_changes_if_the_record_cannot_be_written(world):
    world.consumer()
    world.before(lambda call: call.writes("action#"), aws_error())
    world.cli("pause", "app", "--yes", code=1)
    assert not world.inbox.pauses.all()


@pytest.mark.parametrize(
    ("fault", "outcome"), [(aws_error(), "failed"), (KeyboardInterrupt(), "interrupted")]
)
def test_a_change_that_does_not_complete_is_recorded_as_such(world, fault, outcome):
    world.consumer()
    world.before(pausing, fault)
    world.cli("pause", "app", "--yes", code=1)
    assert [each["outcome"] for each in lines(world, "actions")] == [outcome]


def test_a_command_that_is_killed_after_its_change_has_left_a_record(world):
    world.consumer()
    world.after(pausing, Killed())
    with pytest.raises(Killed):
        world.cli("pause", "app", "--yes")
    assert world.inbox.pauses.all()
    assert "not known to have completed" in world.cli("actions")


@pytest.mark.parametrize("command", [("replay", "--consumer", "app", "--detach"), ("erase",)])
def test_the_record_holds_neither_the_searched_text_nor_a_secret(world, monkeypatch, command):
    world.consumer()
    world.deliver(world.event(text="Ana Pop (HR)"))
    monkeypatch.setenv("SURSA_READER_KEY", "reader-key-1")
    reason = "ANA  POP (hr) asked, whsec_c2VjcmV0 reader-key-1"
    world.cli(*command, "--text", "ana pop (HR)", "--yes", "--reason", reason)
    assert lines(world, "actions")[0]["reason"] == "[removed] asked, [removed] [removed]"
    assert "ana pop" not in str([item for item in world.items() if item["pk"] == "setup"]).lower()


def test_records_are_listed_newest_first_by_span_for_400_days(world):
    world.consumer()
    for command in ("pause", "resume"):
        world.cli(command, "app", "--yes")
        world.time.advance(days=2)

    def listed(*span):
        return [each["what"] for each in lines(world, "actions", *span)]

    assert listed() == ["resume", "pause"]
    assert (listed("--since", "3d"), listed("--until", "3d")) == (["resume"], ["pause"])
    world.time.advance(days=397)
    assert listed() == ["resume"]


def test_a_viewer_sees_what_an_operator_sees_and_is_told_what_is_missing(world):
    world.connect()
    event = parked(world)
    world.cli("pause", "app", "--yes")
    for command in (["events"], ["lanes", "--consumer", "APP"], ["show", event["id"]], ["actions"]):
        assert lines(world, *command, role="Viewer") == lines(world, *command) != []
    [viewed], [operated] = lines(world, "status", role="Viewer"), lines(world, "status")
    assert "imports" in viewed["not_shown"] and viewed | {"not_shown": None} == operated
    assert "could not be asked" in world.cli("show", "evt_unknown", role="Viewer", code=1)


def test_a_viewer_has_an_operators_reads_but_for_secrets_and_rotation_and_nothing_else(world):
    reads = {each for each in world.grants["Operator"] if each[0].partition(":")[2].startswith(READ_PREFIXES)}
    assert world.grants["Viewer"] == {
        each for each in reads if not each[0].startswith(("secrets", "states", "iam"))
    }


def test_a_viewers_audit_reads_the_receipts(world):
    world.connect()
    world.consumer()
    world.deliver(world.event())
    assert "only the daily receipts" in world.cli("audit", role="Viewer", code=1)
    world.reconcile(minutes=2 * 24 * 60)
    summary = lines(world, "audit", role="Viewer")[-1]
    assert "2026-12-31" in summary["receipts"] and summary["unvouched"]
