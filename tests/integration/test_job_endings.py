"""When `sync`, `replay` and `retry --all` end, and what they say."""

import re
from datetime import timedelta

import pytest

from sursa_inbox import GiveUp, RetryLater
from tests.support.memory_world import MemoryWorld


@pytest.fixture
def world(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with MemoryWorld().running() as world:
        yield world


def while_processing(world, *command):
    """The command's output, with the processor at work beside it."""
    output = []
    world.spawn(lambda: output.append(world.cli(*command, "--yes")))
    for _ in range(600):
        world.time.wait(timedelta(seconds=2))
        if output:
            return output[0]
        world.process()
    raise AssertionError("the command does not end")


def handled(world, objects=3):
    app, events = world.consumer(), [world.event(object_id=f"c{n}") for n in range(objects)]
    world.deliver(*events)
    app.done.clear()
    return app, events


def test_a_command_looks_less_often_at_a_job_that_stands_still(world):
    handled(world)
    began = world.time.now()
    world.calls.clear()
    assert "0 objects ran, 3 waiting" in world.cli("replay", "--consumer", "app", "--yes")
    assert len(world.calls) < 3 * (world.time.now() - began).total_seconds()


def test_a_replay_waits_for_what_is_due_soon_and_says_what_is_left(world):
    app, events = handled(world, 4)
    app.on(events[0], GiveUp("no"))
    app.on(events[1], RetryLater(3600))
    app.on(events[2], RetryLater(40))
    output = while_processing(world, "replay", "--consumer", "app")
    assert "goes on without this command: 2 objects ran, 1 parked, 1 postponed." in output
    assert len(app.done) == 2


def test_a_sync_ends_when_the_mirror_has_had_every_object(world):
    world.connect()
    for n in range(3):
        world.event("card.created", f"c{n}")
    calls = world.mirror()
    assert "has ended: 3 objects ran." in while_processing(world, "sync", "mirror")
    assert len(calls) == 3


def test_a_job_does_not_wait_for_a_paused_consumer_and_its_work_is_kept(world):
    app, _ = handled(world)
    world.cli("pause", "app", "-y")
    started = world.time.now()
    output = while_processing(world, "replay", "--consumer", "app")
    assert "3 waiting" in output and "sursa-inbox resume app" in output
    assert world.time.now() - started < timedelta(seconds=10)
    world.cli("resume", "app", "-y")
    world.wait(minutes=1)
    assert len(app.done) == 3


def test_a_job_stops_waiting_for_a_handler_that_always_asks_for_a_wait(world):
    app, _ = handled(world, 1)
    app.always = RetryLater(30)
    assert "0 objects ran, 1 postponed" in while_processing(world, "replay", "--consumer", "app")


def test_a_job_stops_waiting_for_a_processor_that_does_not_run(world):
    handled(world)
    assert "goes on without this command: 0 objects ran, 3 waiting" in world.cli(
        "replay", "--consumer", "app", "-y"
    )


def test_a_cancelled_job_is_not_reported_as_run(world):
    handled(world)

    def cancel():
        world.time.wait(timedelta(seconds=5))
        world.cli("cancel", re.search(r"replay-\w+", world.cli("status"))[0], "-y")

    world.spawn(cancel)
    assert "was cancelled" in while_processing(world, "replay", "--consumer", "app", "--rate", "0.05")
