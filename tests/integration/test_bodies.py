"""Where a body is kept, what that costs, and what happens when it is gone."""

import json
import random

import pytest

from sursa_inbox.model.stored_event import Failure, Outcome, Result
from sursa_inbox.storage.compression import decompressed
from tests.support.memory_aws.table import size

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
    row = world.inbox.events.change(world.row(event), lambda found: found.with_results(results))
    assert size(world.table.main.items[row.key]) < 64 * 1024
    messages = [failure.message for result in row.results.values() for failure in result.failures]
    assert len(messages) == 135
    assert all(each.startswith("ValueError: ") and each.endswith("...") for each in messages)
