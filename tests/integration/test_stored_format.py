"""What a deployed stack has stored must open in every later version.

Commit 14737ca's own code wrote the samples in cases/format-1, and they are never written again:
- fields.json has every stored field, each with a value that is not its default, and every enum value.
- work.json has a stack with work in every state, and the handler calls with which that commit finished it.
"""

import json
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from sursa_inbox.model.consumers.consumer_state import ConsumerState
from sursa_inbox.model.endpoint.connection import Connection, Endpoint
from sursa_inbox.model.endpoint.rotation import Attempt, Retirement, Rotated, Rotation
from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox.model.events.order import Position
from sursa_inbox.model.events.stored_event import Failure, Outcome, Result, Source, State, StoredEvent
from sursa_inbox.model.keys import stamp
from sursa_inbox.model.lanes.attempts import Attempts, Block, BlockReason
from sursa_inbox.model.lanes.backlog import Backlog
from sursa_inbox.model.lanes.command import Action, Command
from sursa_inbox.model.lanes.job import Job, Task
from sursa_inbox.model.lanes.lane import Finished, Lane
from sursa_inbox.model.mirrors.copy import Copy
from sursa_inbox.model.recovery.window import Gap, Progress, Window
from sursa_inbox.storage.mirrors import has_worked
from sursa_inbox_tools.dev.functions import queue_batch
from sursa_inbox_tools.simulator import sign
from tests.support.memory_world import MemoryWorld

CASES = Path(__file__).parents[1] / "cases/format-1"
FIELDS, WORK = (json.loads((CASES / name).read_text()) for name in ("fields.json", "work.json"))
CALLED_AT = datetime(2026, 12, 31, 10, 16, 43, tzinfo=UTC)  # on the card "crashed" in work.json
LONG = "x" * 66_000
MINUTE = timedelta(minutes=1)
ACTIONS = ("retry", "skip", "replay", "retire", "erase", "sync")
OUTCOMES = ("done", "late", "skipped", "expired")


def at(second):
    return datetime(2026, 12, 1, 0, 0, second, tzinfo=UTC)


def result(outcome):
    return Result(Outcome(outcome), at(1), 2, "unsure", "a note", "replay-1", (Failure(at(2), "boom"),))


def load(world, rows):
    for row in rows:
        body = {"body": {"B": row["body"]["B"].encode()}} if "body" in row else {}
        world.clients["dynamodb"].put_item(TableName=world.resources.table, Item=row | body)


@pytest.fixture
def inbox():
    with MemoryWorld().running() as world:
        load(world, FIELDS["rows"])
        yield world.inbox


@pytest.mark.parametrize("reason", ["retrying", "parked", "resting", "postponed", "paused", "not-loaded"])
def test_every_field_of_a_lane_is_read(inbox, reason):
    is_the_consumers_state = reason in ("resting", "postponed", "paused")
    assert inbox.lanes.get("object#card:c1", reason) == Lane(
        partition="object#card:c1",
        consumer=reason,
        late="skip",
        position=Position(at(3), {"e1": 7, "e2": None}, "e1", True),
        finished=(Finished("e1 1.0 replay-1", at(4), result("done")),),
        attempts={"e3": Attempts(3, 2, at(5), (Failure(at(6), "down"),), True)},
        backlog=Backlog(at(7), since=at(8)),
        block=None if is_the_consumers_state else Block(BlockReason(reason), "e3", at(9)),
        catalog="abc",
        commands=tuple(Command(f"{action}-1/2", Action(action), ("e3",)) for action in ACTIONS),
        applied=("skip-0",),
        skipped=("e0",),
        copy=Copy(is_mirror=True, gone=True),
    )


@pytest.mark.parametrize(
    "name",
    [f"new-{source}" for source in ("delivery", "feed", "sync")]
    + [f"{state}-feed" for state in ("held", "wait", "closed", "withheld", "unreadable", "test")],
)
def test_every_field_of_an_event_is_read(inbox, name):
    state, source = name.split("-")
    erased = state == "closed"
    assert replace(inbox.events.get(("object#card:c2", f"event#{name}")), version="") == StoredEvent(
        partition="object#card:c2",
        sort=f"event#{name}",
        id=name,
        type="card.updated",
        created_at=at(10),
        received_at=at(11),
        source=Source(source),
        state=State(state),
        body=None if erased else b"{}",
        sequence=5,
        rank=6,
        delivered=True,
        reason="why",
        erased=erased,
        offered=True,
        waiting=frozenset({"app"}),
        results={each: replace(result(each), failures=()) if erased else result(each) for each in OUTCOMES},
        reruns={"app": "tie-1"},
    )


def test_every_field_of_the_connection_is_read(inbox):
    scope = Scope(("card.*",), ("support",), ("faq",), True, "public", True)
    seen = Endpoint("wh_1", "https://b.example", "paused", scope, "ours")
    paths = {"person": "/v1/people"}
    assert inbox.setup.connection.read() == Connection(
        "wh_1", "https://a.example", scope, at(12), paths, False, True, seen, "trouble", "token", True
    )


def test_every_field_of_the_feeds_progress_is_read(inbox):
    finished = Window(
        1, at(13), at(14), "cursor", True, {"seen": 4}, 9, at(15), True, True, frozenset({"card"})
    )
    assert inbox.setup.progress.read() == Progress(
        began=at(16),
        checkpoint=at(17),
        window=replace(finished, number=2),
        finished=finished,
        gap=Gap(at(18), at(19)),
        lease_owner="holder",
        lease_ends=at(20),
        problem="problem",
        not_before=at(21),
    )


def test_every_field_of_a_rotation_is_read(inbox):
    assert inbox.setup.rotation.read() == Rotation(
        lease_owner="holder",
        lease_ends=at(22),
        attempt=Attempt("two", "key", 24, "f1"),
        last=Rotated("one", at(23), Retirement(("f0",), 60)),
    )


def test_every_field_of_a_job_is_read(inbox):
    [job] = inbox.jobs.running()
    assert job == Job("replay-1", Action.REPLAY, "app", 2.5, 2, "fp", at(24), 1)
    assert list(inbox.jobs.remaining(job)) == [(2, Task("object#card:c2", ("e1",), 3))]


def test_every_field_of_the_shared_row_is_read(inbox):
    flags = inbox.flags.read()
    assert inbox.pauses.all() == {"app"}
    assert inbox.consumer_states.of("app") == ConsumerState(paused=True, failing_objects=1, held_until=at(25))
    assert has_worked(flags, "/v1/cards")


def test_work_in_every_state_ends_as_it_would_have_without_the_upgrade():
    with MemoryWorld().running() as world:
        world.connect(data_profile="public")
        load(world, WORK["rows"])
        world.aws.objects |= {
            key: body.replace("LONG", LONG).encode() for key, body in WORK["bodies"].items()
        }
        world.sursa.objects |= {("card", name): card for name, card in WORK["cards"].items()}
        world.inbox.signing_secret.write(WORK["signing_secret"])
        world.time.moment = datetime.fromisoformat(WORK["now"])
        consumers = [
            world.consumer("app", "card.*"),
            world.consumer("audit", "card.*", late="deliver"),
            world.consumer("sleeper", "announcement.*"),
            world.consumer("newcomer", "job.*"),
        ]
        mirrored = world.mirror()
        assert "1 withheld, 1 unreadable" in world.cli("status")
        assert "GiveUp: no such account" in world.cli("lanes")

        world.invoke("Processor", queue_batch(WORK["notices"]))
        world.wait(MINUTE, minutes=15)
        world.cli("resume", "sleeper", "--yes")
        world.cli("retry", "--all", "--consumer", "app", "--yes")
        world.wait(MINUTE, minutes=15)
        for row in WORK["rows"]:  # each delivery comes again, signed with the older secret
            if "delivered" in row and "body" in row:
                body = row["body"]["B"].encode()
                headers = sign(
                    WORK["signing_secret"].split()[1:], "e", int(world.time.now().timestamp()), body
                )
                assert world.request(headers, body).status == 204
        world.wait(MINUTE, minutes=2)

        runs = defaultdict(list)
        for recorder in consumers:
            for event, context in recorder.calls:
                lane = f"{recorder.consumer.name} {event.object.id}"
                runs[lane].append([event.id, context.order, context.attempt, context.replay])
                assert event.object.id != "large-new" or event.data["card"]["text"] == LONG
        assert runs == WORK["runs"]
        assert not any("failures" in item.get("lane", "") for item in world.items())
        assert (sorted({name for name, _ in mirrored}), world.unfinished()) == (WORK["mirrored"], [])


@pytest.fixture
def overlap():
    """0.1.0 has just called `app`, and has stored that attempt as a crash, which it corrects afterwards."""
    with MemoryWorld().running() as world:
        rows = [row for row in WORK["rows"] if row["pk"]["S"] == "object#card:crashed"]
        load(world, rows)
        world.time.moment = CALLED_AT
        yield world, world.consumer("app", late="deliver"), *rows


def stored(world, row):
    key = {name: row[name] for name in ("pk", "sk")}
    return world.clients["dynamodb"].get_item(TableName=world.resources.table, Key=key)["Item"]


def with_backlog(lane):
    """As if the attempt were a retry."""
    times = {"backlog_from": CALLED_AT.isoformat(), "stuck_since": CALLED_AT.isoformat()}
    index = {"agenda": "lanes", "due_at": stamp(CALLED_AT), "since": stamp(CALLED_AT)}
    document = json.dumps(json.loads(lane["lane"]["S"]) | times)
    return lane | {name: {"S": value} for name, value in (index | {"lane": document}).items()}


@pytest.mark.parametrize("is_retry", [False, True])
def test_a_call_that_the_old_code_may_still_be_making_is_left_alone_for_125_seconds(overlap, is_retry):
    world, app, event, lane = overlap
    load(world, [lane := with_backlog(lane) if is_retry else lane])
    world.post(newer := world.event(object_id="crashed") | {"sequence": 38})
    world.post(other := world.event(object_id="other"))
    world.run_for(122)
    assert (app.tried, stored(world, lane)) == ([other["id"]], lane)

    world.run_for(6 * 60)
    assert app.tried == [other["id"], event["id"]["S"], newer["id"]]
    assert (app.calls[1][1].attempt, world.unfinished()) == (2, [])


def test_a_result_that_the_old_code_writes_after_the_deploy_counts(overlap):
    world, app, event, lane = overlap
    added, name = world.consumer("added", late="deliver"), event["id"]["S"]
    world.post(newer := world.event(object_id="crashed") | {"sequence": 38})
    world.run_for(30)

    at, turn = CALLED_AT.isoformat(), f"{name} {CALLED_AT.timestamp()} "
    succeeded = {
        "partition": lane["pk"]["S"],
        "consumer": "app",
        "late": "deliver",
        "position": {"at": at, "handled": {name: 37}, "last": name},
        "finished": [
            {"turn": turn, "created_at": at, "result": {"outcome": "done", "at": at, "attempts": 1}}
        ],
    }
    assert stored(world, lane) == lane  # or the condition of its write would fail
    load(world, [lane | {"lane": {"S": json.dumps(succeeded)}, "version": {"S": "next"}}])
    world.run_for(60)  # the old code goes no further, as it cannot read what the new code has written
    assert (app.tried, added.tried, world.unfinished()) == ([newer["id"]], [name, newer["id"]], [])


def test_a_call_that_the_old_code_starts_after_the_new_code_has_read_the_lane_is_not_doubled(overlap):
    world, app, _, lane = overlap
    world.inbox.table.delete((lane["pk"]["S"], lane["sk"]["S"]))
    world.before(
        lambda call: call.function == "Processor" and call.writes("lane#"), lambda: load(world, [lane])
    )
    world.invoke("Processor", queue_batch([json.dumps({"v": 1, "object": lane["pk"]["S"]})]))
    assert (app.calls, stored(world, lane)) == ([], lane)


def test_the_resources_that_hold_data_keep_their_names_and_outlive_the_stack():
    resources = MemoryWorld().template.document["Resources"]
    kept = {name for name, each in resources.items() if each.get("UpdateReplacePolicy") == "Retain"}
    assert kept == {"Table", "Bodies", "SigningSecret", "AdminKey", "ReaderKey"}
    for name in kept:
        assert resources[name]["DeletionPolicy"] == "RetainExceptOnCreate"
        assert "SecretString" not in resources[name]["Properties"]
