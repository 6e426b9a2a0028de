"""Where a body is kept, what that costs, and what happens when it is gone."""

import random

import pytest

pytestmark = pytest.mark.in_memory

LARGE = random.Random(1).randbytes(100_000).hex()


def test_an_open_event_whose_body_is_missing_counts_as_erased(world):
    world.post(event := world.event(title=LARGE))
    assert LARGE.encode() in world.inbox.events.with_body(world.row(event)).body
    world.aws.objects.clear()
    assert event["id"] in world.cli("show", event["id"])
    loaded = world.inbox.events.with_body(world.row(event))
    assert (loaded.erased, loaded.body, loaded) == (True, None, world.row(event))
