"""A consumer that is renamed with `formerly`."""

import json

import pytest

from sursa_inbox import GiveUp
from tests.support.world import ids


def deploy(world, name, **options):
    world.consumers.clear()
    world.time.advance(minutes=5)
    return world.consumer(name, **options)


@pytest.fixture
def renamed(world):
    """Paused under its old name, with an event that is done, one that is parked and one that waits."""
    old = world.consumer("old")
    done, parked, waiting = (world.event(object_id=each) for each in ("c1", "c2", "c3"))
    old.on(parked, GiveUp("no"))
    world.deliver(done, parked)
    world.cli("pause", "old", "-y")
    world.deliver(waiting)
    return deploy(world, "fresh", formerly="old"), done, parked, waiting


@pytest.mark.parametrize("typed", ["Fresh", "old"])
def test_work_and_the_pause_carry_over_and_commands_take_either_name_and_show_the_new_one(
    world, renamed, typed
):
    app, done, parked, waiting = renamed
    world.deliver(done)
    world.wait(minutes=1)
    assert app.calls == []
    [status] = json.loads(world.cli("status", "--json"))["consumers"]
    assert [status[key] for key in ("name", "state", "waiting", "parked")] == ["fresh", "paused", 2, 1]
    for command in (
        f"events --consumer {typed}",
        f"lanes --consumer {typed}",
        f"show {parked['id']}",
        f"pause {typed} -y",
        f"skip {waiting['id']} --consumer {typed} --dry-run",
        f"replay --consumer {typed} --dry-run",
        f"retry {parked['id']} --consumer {typed} -y",
        f"resume {typed} -y",
    ):
        output = world.cli(*command.split())
        assert "fresh" in output and "old" not in output.split(), output
    assert "fresh is still deployed" in world.cli("retire", typed, "-y", code=1)
    world.wait(minutes=1)
    assert sorted(app.done) == sorted(ids(parked, waiting))
    assert world.unfinished() == []


def test_doctor_fails_without_formerly_until_it_is_back_or_the_old_name_is_retired(world, renamed):
    def complains():
        return 'Give it formerly="old"' in " ".join(world.cli("doctor", code=None).split())

    assert not complains()
    deploy(world, "fresh")
    assert complains()
    deploy(world, "fresh", formerly="old")
    assert not complains()
    deploy(world, "fresh")
    assert "Close 2 events" in world.cli("retire", "old", "-y")
    assert not complains()
