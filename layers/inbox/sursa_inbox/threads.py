"""The one source of concurrency. Use it as `threads.start(...)`, so that a test can schedule the threads."""

import queue
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Generic, TypeVar

T = TypeVar("T")

# Lambda allows 1,024 threads and processes together, and 1,024 descriptors. Each thread may hold a connection,
# and the consumers' processes need their part of both.
CROWDED_FROM = 400


def start(work: Callable[[], None]) -> None:
    """Raises RuntimeError if the system has no thread to give."""
    threading.Thread(target=work, daemon=True).start()


def crowded() -> bool:
    """Then work that can go on with the threads that it has should start no more."""
    return threading.active_count() >= CROWDED_FROM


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
