"""The scheduler and the pollers, on which the simulation and the benchmarks rest."""

from datetime import timedelta

import pytest

from sursa_inbox import clock, threads
from tests.support.memory_world import MemoryWorld
from tests.support.world import Killed


@pytest.fixture
def world():
    with MemoryWorld().running() as world:
        yield world


def test_threads_sleep_side_by_side_and_a_lock_keeps_them_apart(world):
    ended, lock = threads.Mailbox[float](), threads.lock()

    def work():
        clock.sleep(10)
        with lock:
            clock.sleep(1)
        ended.put((clock.now() - world.START).total_seconds())

    for _ in range(3):
        threads.start(work)
    assert [ended.get(5), ended.get(60), ended.get(60), ended.get(60)] == [None, 11, 12, 13]


def test_a_kill_ends_every_thread_of_its_invocation(world):
    went_on = []

    def die():
        clock.sleep(1)
        raise Killed

    def function():
        threads.start(lambda: went_on.append(clock.sleep(2)))
        threads.start(die)
        clock.sleep(5)

    with pytest.raises(Killed):
        world.as_function("Processor", function)
    assert clock.now() == world.START + timedelta(seconds=1)
    clock.sleep(10)
    assert went_on == []


def test_an_error_in_a_thread_reaches_the_test(world):
    threads.start(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        clock.sleep(1)


def test_the_pollers_run_processors_side_by_side(world):
    app = world.consumer()
    app.always = lambda: clock.sleep(0.3)
    for number in range(3):
        world.spawn(lambda number=number: world.post(world.event(object_id=f"c{number}", gap=number / 100)))
    world.run_for(0.4)
    assert len(app.done) == 3
