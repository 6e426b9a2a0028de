"""The same work on several items at once."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from sursa_inbox import threads

T = TypeVar("T")
Item = TypeVar("Item")

WIDTH = 16


def side_by_side(work: Callable[[Item], T], items: Sequence[Item], width: int = WIDTH) -> list[T]:
    """Like `map`. An error is raised only once all have ended. With no thread to be had, the caller does it all."""
    if min(len(items), width) <= 1:
        return [work(item) for item in items]
    numbered, results = iter(list(enumerate(items))), dict[int, T]()
    ended: threads.Mailbox[Exception | None] = threads.Mailbox()

    def take_items() -> None:
        try:
            for number, item in numbered:
                results[number] = work(item)
            ended.put(None)
        except Exception as error:
            ended.put(error)

    running = 1
    while running < min(len(items), width) and not threads.crowded() and threads.started(take_items):
        running += 1
    take_items()
    endings: list[Exception | None] = []
    while len(endings) < running:
        endings += ended.get_all(60)
    if error := next(filter(None, endings), None):
        raise error
    return [results[number] for number in range(len(items))]
