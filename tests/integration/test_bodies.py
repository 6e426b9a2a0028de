"""Where a body is kept, what that costs, and what happens when it is gone."""

import json
import random
from datetime import timedelta
from math import inf

import pytest

from sursa_inbox import GiveUp
from sursa_inbox.model.events.stored_event import Failure, Outcome, Result
from sursa_inbox.storage.compression import decompressed
from sursa_inbox_tools.memory_aws.table import size
from tests.support.crashes import at_every_call

pytestmark = pytest.mark.in_memory

LARGE = random.Random(1).randbytes(100_000).hex()


def test_an_open_event_whose_body_is_missing_counts_as_erased(world):
    world.post(event := world.event(title=LARGE))
    assert LARGE.encode() in world.inbox.events.with_body(world.row(event)).body
    world.aws.objects.clear()
    assert event["id"] in world.cli("show", event["id"])
    loaded = world.inbox.events.with_body(world.row(event))
    assert (loaded.erased, loaded.body, loaded) == (True, None, world.row(event))


@pytest.mark.parametrize("length", [0, 500, 4000, 4900, 5100, 6000, 40_000])
def test_a_body_comes_back_exactly_as_it_was_sent(world, length):
    event = world.event(title="Возврат " + random.Random(1).randbytes(length).hex())
    body = json.dumps(event, indent=1, ensure_ascii=False).encode() + b"\r\n"
    assert world.post(body) == 204
    assert world.inbox.events.body(world.row(event)) == body
    assert size(world.table.main.items[world.row(event).key]) < 6 * 1024


def test_a_body_that_was_compressed_by_an_earlier_version_can_be_read():
    row = {"pk": "object#card:c1", "id": "evt_1", "type": "card.updated", "created_at": "2026-12-31T10:00:00"}
    stored = bytes.fromhex("58a406bf666343768421b22b903582c4d13d540b00010a11f1")
    assert decompressed(stored, row) == b'{"id": "evt_1", "type": "card.updated", "payload": "full"}'


@pytest.mark.parametrize("letter", ["я", "\U0001f600", "\x01", "\ud83d"])
def test_long_errors_of_many_consumers_leave_the_row_small(world, letter):
    world.post(event := world.event())
    failures = (Failure(world.time.now(), "ValueError: " + letter * 1000),) * 3
    results = {f"app{n}": Result(Outcome.SKIPPED, world.time.now(), 3, failures=failures) for n in range(45)}
    world.inbox.events.change(world.row(event), lambda found: found.with_results(results))
    row = world.row(event)
    assert size(world.table.main.items[row.key]) < 64 * 1024
    messages = [failure.message for result in row.results.values() for failure in result.failures]
    assert len(messages) == 135
    assert all(each.startswith("ValueError: ") and each.endswith("...") for each in messages)


def expire_rows(world):
    """As DynamoDB does, at the earliest."""
    for item in world.items():
        if item.get("expires_at", inf) <= world.time.now().timestamp():
            world.inbox.table.delete((item["pk"], item["sk"]))


def test_large_events_expire_with_their_bodies_each_in_one_write_but_open_ones_stay(world):
    app = world.consumer()
    events = [world.event(object_id=f"c{n}", title=LARGE[:12_000], gap=0) for n in range(130)]
    app.on(events[0], GiveUp("no"))
    world.deliver(*events)
    world.wait(days=89)
    expire_rows(world)
    assert len(world.aws.objects) == len(world.rows()) == 130
    world.calls.clear()
    world.wait(timedelta(days=1), days=3)
    assert sum(call.writes("event#") for call in world.calls) == 129
    expire_rows(world)
    [kept] = world.rows()
    assert (kept.id, list(world.aws.objects.values())) == (events[0]["id"], [json.dumps(events[0]).encode()])


@at_every_call("Sweeper")
def test_a_sweeper_that_dies_while_it_expires_an_event_leaves_no_body(world, crash):
    world.consumer()
    world.deliver(world.event(title=LARGE))
    world.time.advance(days=91)
    crash.arm()
    world.sweep()
    expire_rows(world)
    world.wait(minutes=16)
    expire_rows(world)
    assert (world.rows(), world.aws.objects) == ([], {})


def test_an_event_that_a_replay_opens_as_it_expires_keeps_its_body(world):
    world.consumer()
    world.deliver(event := world.event(title=LARGE))
    world.time.advance(days=91)
    world.before(
        lambda call: call.writes("event#"),
        lambda: world.inbox.events.change(world.row(event), lambda row: row.reopened("app", "replay-1")),
    )
    world.sweep()
    expire_rows(world)
    assert (world.unused_faults, json.loads(world.inbox.events.body(world.row(event)))) == ([], event)
