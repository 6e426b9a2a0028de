"""Threads and locks. Use them as `threads.start(...)`, so that a test can schedule the threads.

Only `consumers/`, which deals with real processes, starts threads of its own.
"""

import queue
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Generic, TypeVar

T = TypeVar("T")

# Lambda allows 1,024 threads and processes together, and 1,024 descriptors. Each thread may hold a connection,
# and the consumers' processes need their part of both.
CROWDED_FROM = 400
MOST_IDLE = 64

# `ThreadPoolExecutor` would queue work behind hanging calls, and keep a task whose thread could not be started.
_idle: list["queue.SimpleQueue[Callable[[], None]]"] = []


def start(work: Callable[[], None]) -> None:
    """On an idle thread, or else a new one. Raises RuntimeError if the system has no thread to give."""
    try:
        _idle.pop().put(work)
    except IndexError:
        tasks: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        tasks.put(work)
        threading.Thread(target=_serve, args=(tasks,), daemon=True).start()


def _serve(tasks: "queue.SimpleQueue[Callable[[], None]]") -> None:
    while True:
        tasks.get()()
        if len(_idle) >= MOST_IDLE:
            return
        _idle.append(tasks)


def started(work: Callable[[], None]) -> bool:
    try:
        start(work)
    except RuntimeError:
        return False
    return True


def crowded() -> bool:
    """Then work that can go on with the threads that it has should start no more."""
    return threading.active_count() - len(_idle) >= CROWDED_FROM


def lock() -> AbstractContextManager[object]:
    return threading.Lock()


def once(work: Callable[[], T]) -> Callable[[], T]:
    """Its callers share one result, and wait for it together."""
    guard, results = lock(), list[T]()

    def shared() -> T:
        with guard:
            if not results:
                results.append(work())
            return results[0]

    return shared


class Mailbox(Generic[T]):
    """For a single reader."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[T] = queue.SimpleQueue()

    def put(self, message: T) -> None:
        self._queue.put(message)

    def get_all(self, seconds: float) -> list[T]:
        """It waits up to that long for the first."""
        try:
            first = self._queue.get(timeout=max(seconds, 0))
        except queue.Empty:
            return []
        return [first, *(self._queue.get() for _ in range(self._queue.qsize()))]
