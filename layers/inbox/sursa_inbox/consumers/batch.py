"""What a batch handler is given."""

import json
import re
from collections.abc import Generator, Iterable, KeysView, Mapping, Sequence, ValuesView
from contextlib import suppress
from dataclasses import fields, is_dataclass
from typing import overload

from pydantic import BaseModel

from sursa_inbox.consumers.context import Context
from sursa_inbox.consumers.failures import meant
from sursa_inbox.errors import ConsumerError
from sursa_inbox.model.events.event import Event

FAILURES = re.compile("(?i)fail|error|reject|unprocessed|^itemIdentifier$")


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
        self.failures.setdefault(places[0], Exception(error) if isinstance(error, str) else meant(error))

    def refuse_returned_failures(self, returned: object) -> None:
        """Other frameworks take a batch's failures as its result. Here they would pass for successes."""
        events = {event.id for event, _ in self._items}
        objects = {event.object.id for event, _ in self._items if event.object}
        # Further down, an object's id or a False is usual in a destination's reply to a success.
        returned = _plain(returned)
        listed = returned if isinstance(returned, list) else [returned]
        if isinstance(returned, Mapping):
            listed = [name for name, each in returned.items() if each is False]
        ids = events | objects
        names_some = any(each is False or (isinstance(each, str) and each in ids) for each in listed)
        if names_some or _has_failures(returned, events, objects):
            raise ConsumerError(
                "The batch handler returned failures, but only `batch.fail(event, error)` or an exception reports "
                "one. Call that for each (a mirror must raise), and return None."
            )

    @overload
    def __getitem__(self, index: int) -> tuple[Event, Context]: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[tuple[Event, Context]]: ...
    def __getitem__(self, index: int | slice) -> object:
        return self._items[index]

    def __len__(self) -> int:
        return len(self._items)


def _has_failures(value: object, events: set[str], objects: set[str], depth: int = 4) -> bool:
    """As a report such as {"batchItemFailures": […]}, or as errors, events or their ids near the top."""
    if isinstance(value := _plain(value), Mapping):
        names = (name for name in value if name not in objects)
        if any(value[name] for name in names if name in events or FAILURES.search(str(name))):
            return True
        value = list(value.values())
    if isinstance(value, list):
        return depth > 0 and any(_has_failures(each, events, objects, depth - 1) for each in value)
    return isinstance(value, BaseException | Event) or (
        isinstance(value, str) and value in events and depth >= 2
    )


def _plain(value: object) -> object:
    """A record as a mapping, and any other collection as a list."""
    if isinstance(value, BaseException | Event):
        return value
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    if isinstance(value, BaseModel):
        return dict(BaseModel.__iter__(value))  # a model may have its own, or a field named `keys`
    if is_dataclass(value):
        return {each.name: getattr(value, each.name, None) for each in fields(value)}
    if isinstance(value, tuple | set | frozenset | KeysView | ValuesView | Generator | map | filter):
        return list(value)
    return value
