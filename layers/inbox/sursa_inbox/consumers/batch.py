"""What a batch handler is given."""

from collections.abc import Iterable, Sequence
from typing import overload

from sursa_inbox.consumers.context import Context
from sursa_inbox.errors import ConsumerError
from sursa_inbox.model.events.event import Event


class Batch(Sequence[tuple[Event, Context]]):
    """Pairs of event and context. It spans objects, and holds each object's events in order."""

    def __init__(self, items: Iterable[tuple[Event, Context]]) -> None:
        self._items = list(items)
        self.failures: dict[int, BaseException] = {}  # by position

    def fail(self, event: Event, error: BaseException | str) -> None:
        """This event is not done, nor are its object's later ones. `error` counts as if it were raised."""
        if not isinstance(event, Event) or not isinstance(error, BaseException | str):
            raise ConsumerError("`batch.fail` takes an event and an exception: batch.fail(event, error).")
        events = [each for each, _ in self._items]
        places = [place for place, each in enumerate(events) if each is event] or [
            place for place, each in enumerate(events) if (each.id, each.object) == (event.id, event.object)
        ]
        if not places:
            raise ConsumerError(
                "`batch.fail` was given an event that is not in this batch. Pass one that is."
            )
        self.failures.setdefault(places[0], Exception(error) if isinstance(error, str) else error)

    @overload
    def __getitem__(self, index: int) -> tuple[Event, Context]: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[tuple[Event, Context]]: ...
    def __getitem__(self, index: int | slice) -> object:
        return self._items[index]

    def __len__(self) -> int:
        return len(self._items)
