"""A sweep in which an AWS call fails."""

import pytest
from botocore.exceptions import ClientError

from tests.support.world import aws_error

pytestmark = pytest.mark.in_memory


def leave_work(world):
    """A retry and a new event, each of which has lost its message."""
    world.consumer().always = ConnectionError()
    world.deliver(world.event(object_id="failing"))
    world.post(world.event(object_id="unnoticed"))
    world.take_notices()
    world.time.advance(minutes=2)


def test_whichever_call_of_a_sweep_fails_its_other_parts_go_on_and_it_is_seen_to_fail(world):
    leave_work(world)

    def sweep(failing=None):
        world.take_notices()
        world.time.advance(hours=2)
        world.calls.clear()
        if failing is None:
            world.sweep()
        else:
            world.before(lambda call: call.function == "Sweeper", aws_error(), skip=failing)
            with pytest.raises(ClientError):
                world.sweep()
        return list(world.calls)

    *_, whole = (sweep() for _ in range(4))  # the first three end the migration
    assert len(world.take_notices()) == 2
    for number in range(len(whole)):
        assert sweep(number)[-1].params == whole[-1].params, "it went on to the jobs"
        assert world.take_notices(), "it sent the reminder or the wake-up"
    assert len(world.logged("sweep_part_failed")) == len(whole)


def test_a_sweep_with_a_failed_part_measures_the_backlog_but_does_not_count(world, monkeypatch):
    leave_work(world)
    lines = []
    monkeypatch.setattr("sursa_inbox.inbox.measure", lambda stack, **values: lines.append(values))
    world.before(lambda call: call.operation.startswith("SendMessage"), aws_error())
    with pytest.raises(ClientError):
        world.sweep()
    assert [(each["Sweeps"], each["UnfinishedAge"] >= 120) for each in lines] == [(0, True)]
