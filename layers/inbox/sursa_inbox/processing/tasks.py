"""Functions that run side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Generic, TypeVar

from sursa_inbox import clock, threads

T = TypeVar("T")
Item = TypeVar("Item")

WIDTH = 16
THREAD_RETRY_SECONDS = 0.1


@dataclass(frozen=True)
class _Ended(Generic[T]):
    value: T | None = None
    error: BaseException | None = None


class Tasks(Generic[T]):
    """Any thread may start one. A single thread collects the results."""

    def __init__(self) -> None:
        self._ended: threads.Mailbox[_Ended[T]] = threads.Mailbox()
        self._lock = threads.lock()
        self.running = 0  # started, and not collected yet

    def start(self, work: Callable[[], T]) -> None:
        """Waits for a thread, if handlers have taken all that there are."""
        with self._lock:
            self.running += 1
        while not _started(partial(self._run, work)):
            clock.sleep(THREAD_RETRY_SECONDS)

    def next(self, until: datetime) -> T | None:
        """The result of the next to end, or None if none has by then. Raises what that one raised."""
        if (ended := self._ended.get((until - clock.now()).total_seconds())) is None:
            return None
        with self._lock:
            self.running -= 1
        if ended.error:
            raise ended.error
        return ended.value

    def _run(self, work: Callable[[], T]) -> None:
        try:
            self._ended.put(_Ended(work()))
        except BaseException as error:
            self._ended.put(_Ended(error=error))


def side_by_side(work: Callable[[Item], T], items: Sequence[Item], width: int = WIDTH) -> list[T]:
    """Like `map`. An error is raised only once all the threads have ended.

    It never waits for a thread, since its caller may be the one that has to stop a handler.
    """
    if min(len(items), width) <= 1:
        return [work(item) for item in items]
    numbered, results = iter(list(enumerate(items))), dict[int, T]()
    ended: threads.Mailbox[_Ended[None]] = threads.Mailbox()

    def take_items() -> None:
        try:
            for number, item in numbered:
                results[number] = work(item)
            ended.put(_Ended())
        except BaseException as error:
            ended.put(_Ended(error=error))

    errors, running = [], 0
    while running < min(len(items), width) and not threads.crowded() and _started(take_items):
        running += 1
    if not running:
        return [work(item) for item in items]
    while running:
        if thread := ended.get(60):
            running -= 1
            errors += [thread.error] if thread.error else []
    if errors:
        raise errors[0]
    return [results[number] for number in range(len(items))]


def _started(work: Callable[[], None]) -> bool:
    try:
        threads.start(work)
    except RuntimeError:
        return False
    return True
