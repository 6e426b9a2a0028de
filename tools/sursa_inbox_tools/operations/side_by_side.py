"""Independent AWS calls, made at once. An operator is far from AWS, so calls made in turn are what is slow."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import TypeVar

from sursa_inbox import threads

T = TypeVar("T")
R = TypeVar("R")

AT_ONCE = 16


def begin(work: Callable[[], T]) -> Callable[[], T]:
    """Start `work`. The result waits for its value, or raises its error.

    A ThreadPoolExecutor would bypass `threads`, and would keep Ctrl-C waiting for the calls under way.
    """
    ended: threads.Mailbox[tuple[T] | Exception] = threads.Mailbox()

    def run() -> None:
        try:
            ended.put((work(),))
        except Exception as error:
            ended.put(error)

    def result() -> T:
        while (outcome := ended.get(60)) is None:
            pass
        ended.put(outcome)  # for whoever asks next
        if isinstance(outcome, Exception):
            raise outcome
        return outcome[0]

    threads.start(run)
    return result


def each(work: Callable[[T], R], items: Iterable[T], at_once: int = AT_ONCE) -> Iterator[R]:
    """Like `map`, in order, working up to `at_once` items ahead."""
    begun = (begin(partial(work, item)) for item in items)
    under_way = deque(islice(begun, at_once))
    while under_way:
        yield under_way.popleft()()
        under_way.extend(islice(begun, 1))
