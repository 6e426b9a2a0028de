"""Overlapping calls to AWS, which is far from an operator's machine, while the results stay in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NoReturn, TypeVar

from sursa_inbox import threads

T = TypeVar("T")
R = TypeVar("R")
Outcome = Callable[[], R]  # returns the result, or raises what the work raised


def overlapped(
    work: Callable[[T], R], items: Iterable[T], width: int = 16, *, gradually: bool = False
) -> Iterator[R]:
    """Like `map`, with up to `width` items under way. Unlike `Executor.map`, it takes items only as needed.

    `gradually` starts with one at a time, for a caller that may want only the first results.
    Work that has begun is always waited for, so neither an error nor Ctrl-C leaves a change half made.
    """
    running: deque[threads.Mailbox[Outcome[R]]] = deque()
    allowed = 1 if gradually else width
    try:
        for item in items:
            mailbox: threads.Mailbox[Outcome[R]] = threads.Mailbox()
            threads.start(partial(_run, work, item, mailbox))
            running.append(mailbox)
            if len(running) >= allowed:
                yield _oldest(running)()
                allowed = min(allowed * 2, width)
        while running:
            yield _oldest(running)()
    finally:
        while running:
            _oldest(running)


def begin(work: Callable[[], R]) -> Outcome[R]:
    """Start a read. Call what this returns, from any number of threads, to wait for its result."""
    mailbox: threads.Mailbox[Outcome[R]] = threads.Mailbox()
    threads.start(partial(_run, lambda _: work(), None, mailbox))
    outcome = threads.once(lambda: _oldest(deque([mailbox])))
    return lambda: outcome()()


def batches(items: Iterable[T], size: int = 100) -> Iterator[list[T]]:
    """By default as many as DynamoDB reads in one call."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def unique(items: Iterable[T]) -> Iterator[T]:
    """Each item the first time it comes. Unlike `dict.fromkeys`, it takes items only as needed."""
    seen: set[T] = set()
    for item in items:
        if item not in seen:
            seen.add(item)
            yield item


def _run(work: Callable[[T], R], item: T, mailbox: threads.Mailbox[Outcome[R]]) -> None:
    try:
        result = work(item)
    except Exception as error:
        mailbox.put(partial(_raise, error))
    else:
        mailbox.put(lambda: result)


def _raise(error: Exception) -> NoReturn:
    raise error


def _oldest(running: deque[threads.Mailbox[Outcome[R]]]) -> Outcome[R]:
    while not (outcomes := running[0].get_all(60)):
        pass
    running.popleft()
    return outcomes[0]
