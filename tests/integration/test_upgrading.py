"""The minutes after an upgrade, while 0.2.0 finishes its calls. tests/acceptance/test_upgrade.py runs its code."""

import json
from datetime import datetime, timedelta

import pytest

from sursa_inbox.errors import Busy
from sursa_inbox.storage.table import FORMAT
from tests.integration.test_stored_format import WORK as FORMAT_1_WORK
from tests.integration.test_stored_format import load as load_format_1
from tests.support.format_2 import load_rows, sample
from tests.support.memory_world import MemoryWorld

WORK = sample("work")
OBJECT = "object#question:crashed"
LANE, PASS, CONTROLS = (OBJECT, "lane#slow"), ("consumers", "slow"), ("inbox", "controls")
MINUTE = timedelta(minutes=1)


def key(row):
    return row["pk"]["S"], row["sk"]["S"]


class OldCall:
    """0.2.0 in a call of `slow`, with the leases of the lane and of the consumer's pass."""

    def __init__(self, world):
        self.world, self.rows = world, {key(row): row for row in WORK["rows"]}
        [self.event] = [row for at, row in self.rows.items() if at[0] == OBJECT and "state" in row]
        world.time.moment = datetime.fromisoformat(WORK["now"])
        load_rows(world, [row for at, row in self.rows.items() if at[0] == OBJECT or at in (PASS, CONTROLS)])

    def write(self, at, **changes):
        """It fails if anyone else has written the row, which it could then not read."""
        row, attribute = self.rows[at], "lane" if at == LANE else "document"
        stored = self.world.inbox.table.get(at)
        assert (stored["format"], stored["version"]) == (2, row["version"]["S"])
        document = json.loads(row[attribute]["S"]) | changes
        text = json.dumps({name: value for name, value in document.items() if value is not None})
        self.rows[at] = row | {attribute: {"S": text}, "version": {"S": row["version"]["S"] + "+"}}
        load_rows(self.world, [self.rows[at]])

    def go_on_for(self, seconds):
        for _ in range(seconds // 15):
            for at in (LANE, PASS):
                self.write(at, lease_ends=(self.world.time.now() + MINUTE).isoformat())
            self.world.run_for(15)

    def succeed(self):
        event, now = self.world.inbox.events.get(key(self.event)), self.world.time.now().isoformat()
        created_at, result = event.created_at.isoformat(), {"outcome": "done", "at": now, "attempts": 1}
        position = {"at": created_at, "handled": {event.id: event.sequence}, "last": event.id}
        finished = [{"turn": event.dispatch_id("slow"), "created_at": created_at, "result": result}]
        released = {"lease_owner": None, "lease_ends": None}
        self.write(LANE, late="skip", position=position, finished=finished, trials=None, **released)
        self.write(PASS, **released)


@pytest.fixture
def world():
    with MemoryWorld().running() as world:
        yield world


def question(world, name):
    event = world.event("question.unanswered", name) | {"sequence": 1000}
    assert world.post(event) == 204
    return event["id"]


def test_a_call_of_600_seconds_records_its_result_and_what_came_meanwhile_follows(world):
    old, slow = OldCall(world), world.consumer("slow", "question.*", timeout=600)
    healthy = world.consumer("healthy", "question.*")
    newer, other = question(world, "crashed"), question(world, "other")
    old.go_on_for(600)
    assert (slow.tried, other in healthy.done) == ([other], True)

    old.succeed()
    world.run_for(8 * 60)
    assert (sorted(slow.tried), world.unfinished()) == (sorted([newer, other]), [])
    assert [healthy.tried.count(each) for each in (newer, other)] == [1, 1]
    assert world.outcome({"id": old.event["id"]["S"]}, "slow") == "done"
    assert world.inbox.table.get(LANE)["format"] == FORMAT


def test_a_call_that_dies_with_the_old_code_is_made_again_when_its_lease_has_run_out(world):
    old, slow = OldCall(world), world.consumer("slow", "question.*", timeout=600)
    old.go_on_for(120)
    world.run_for(3 * 60)
    assert [(event.id, context.attempt) for event, context in slow.calls] == [(old.event["id"]["S"], 2)]


def test_a_command_on_a_lane_that_the_old_code_holds_says_when_to_try_again(world):
    old = OldCall(world)
    world.consumer("slow", "question.*", timeout=600)
    output = world.cli("skip", old.event["id"]["S"], "--consumer", "slow", "--yes", code=1)
    assert "before the upgrade is still at work" in output
    old.succeed()


def test_a_rotation_that_the_old_code_is_making_keeps_its_row_until_its_lease_ends(world):
    load_rows(world, [row for row in sample("fields")["rows"] if key(row) == ("setup", "rotation")])
    rotation = world.inbox.setup.rotation
    world.time.moment = rotation.read().lease_ends - MINUTE
    with pytest.raises(Busy):
        rotation.update(lambda found: found.released())
    world.time.advance(60)
    assert rotation.update(lambda found: found.released()).lease_owner is None


@pytest.mark.parametrize("written", [["format"], ["format", "deployment"]], ids=" and ".join)
def test_old_code_that_writes_the_shared_row_afterwards_loses_no_event_and_repeats_none(world, written):
    old = OldCall(world)
    old.succeed()
    app = world.consumer("app", "card.*")
    world.consumer("slow", "question.*", timeout=600)
    world.deliver(first := world.event())
    stale = {"format": 2, "deployment": old.rows[CONTROLS]["deployment"]["S"]}
    world.inbox.table.update(CONTROLS, {name: stale[name] for name in written})

    world.post(second := world.event() | {"sequence": 1000})
    world.run_for(8 * 60)
    assert (app.tried, world.outcome(second)) == ([first["id"], second["id"]], "done")
    assert set(world.inbox.deployments.read().specs) == {"app", "slow"}


def migration_calls(world):
    world.calls.clear()
    world.sweep()
    requests = (json.dumps(call.params) for call in world.calls)
    marks = ('"migration"', '"controls"', '{"S": "lanes"}', '{"S": "parked"}', '{"S": "paused"}', "failures")
    return [request for request in requests if any(mark in request for mark in marks)]


def test_once_a_stack_is_migrated_its_sweeps_make_no_call_for_that(world):
    assert migration_calls(world)
    world.wait(MINUTE, minutes=8)
    assert migration_calls(world) == []
    world.cold_start()
    assert (len(migration_calls(world)), migration_calls(world)) == (1, [])


def test_the_migration_waits_for_a_lane_with_old_messages_that_0_2_0_still_holds(world):
    rows = (row for row in FORMAT_1_WORK["rows"] if "lane" in row and "agenda" not in row)
    row = next(row for row in rows if "failures" in json.dumps(json.loads(row["lane"]["S"]).get("finished")))
    lease = {"lease_owner": "old", "lease_ends": (world.time.now() + 10 * MINUTE).isoformat()}
    lane = json.dumps(json.loads(row["lane"]["S"]) | lease)
    load_format_1(world, [row | {"format": {"N": "2"}, "lane": {"S": lane}}])
    world.wait(MINUTE, minutes=9)
    assert world.inbox.table.get(key(row))["lane"] == lane
    world.wait(MINUTE, minutes=2)
    assert "failures" not in world.inbox.table.get(key(row))["lane"]
