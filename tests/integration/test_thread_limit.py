"""Lambda gives an instance 1,024 threads and processes. The processor keeps clear of that, and survives it."""

import threading

import pytest

from sursa_inbox import threads
from sursa_inbox.scheduler import tuning
from tests.integration.test_batches import Batches, backlog, objects
from tests.support.world import ids

pytestmark = pytest.mark.in_memory


class Census:
    """Counts the threads that run, and refuses those beyond `limit`."""

    def __init__(self, monkeypatch):
        self.running, self.peak, self.limit = 0, 0, None
        self._start = threads.start
        monkeypatch.setattr(threads, "start", self.start)
        monkeypatch.setattr(threading, "active_count", lambda: self.running)

    def start(self, work):
        if self.limit is not None and self.running >= self.limit:
            raise RuntimeError("can't start new thread")
        self.running += 1
        self.peak = max(self.peak, self.running)

        def counted():
            try:
                work()
            finally:
                self.running -= 1

        self._start(counted)


@pytest.mark.parametrize("size", [1, 20])
def test_a_crowded_processor_works_through_a_backlog_with_the_threads_that_it_has(world, size):
    app = Batches(world, size, concurrency=32)
    app.act = lambda batch: world.time.advance(1)
    events = backlog(world, *objects(40))
    world.call_seconds = 0.01
    with pytest.MonkeyPatch.context() as patch:
        census = Census(patch)
        patch.setattr(threads, "CROWDED_FROM", 8)
        patch.setattr(tuning, "MOST_CALLS", 4)
        world.run_for(30)
    assert sorted(app.returned) == sorted(ids(*events))
    assert 8 <= census.peak <= 16  # a call that is being recorded has a thread too


def test_a_backlog_runs_once_though_handlers_have_left_few_threads(world):
    app = Batches(world, 10, concurrency=32)
    events = backlog(world, *objects(40))
    world.call_seconds = 0.01
    with pytest.MonkeyPatch.context() as patch:
        Census(patch).limit = 4
        world.run_for(30)
    assert sorted(app.returned) == sorted(ids(*events))
