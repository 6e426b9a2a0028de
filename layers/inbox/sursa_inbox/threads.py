"""The one source of concurrency. Use it as `threads.start(...)`, so that a test can schedule the threads."""

import queue
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Generic, TypeVar

T = TypeVar("T")


def start(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()


def lock() -> AbstractContextManager[object]:
    return threading.Lock()


class Mailbox(Generic[T]):
    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[T] = queue.SimpleQueue()

    def put(self, message: T) -> None:
        self._queue.put(message)

    def get(self, seconds: float) -> T | None:
        """The next message, or None if none comes in that time."""
        try:
            return self._queue.get(timeout=max(seconds, 0))
        except queue.Empty:
            return None
