"""Rows that are one JSON document each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from sursa_inbox.storage.formats import Format
from sursa_inbox.storage.legacy.leases import replace_unless_in_old_use
from sursa_inbox.storage.table import (
    UNCHANGED_SINCE_READ,
    Item,
    Key,
    Table,
    compare_and_swap,
    new_version,
)

T = TypeVar("T")


@dataclass(frozen=True)
class _Versioned(Generic[T]):
    value: T | None
    version: str


class Document(Generic[T]):
    def __init__(self, table: Table, key: Key, stored: Format[T]) -> None:
        self._table = table
        self._key = key
        self._format = stored
        self._last: _Versioned[T] | None = None

    def read(self) -> T | None:
        return self._versioned(self._table.get(self._key)).value

    def change(self, step: Callable[[T | None], T | None], *, from_last: bool = False) -> T | None:
        """Write `step` of the document. None removes it. `from_last` saves the read, if `step` is sure to write."""
        read = self._last if from_last and self._last else self._versioned(self._table.get(self._key))
        self._last = compare_and_swap(
            read, lambda found: replace(found, value=step(found.value)), self._write, self._versioned
        )
        return self._last.value

    def update(self, step: Callable[[T], T]) -> T | None:
        """Change the document if it is there."""
        return self.change(lambda found: None if found is None else step(found))

    def _versioned(self, item: Item | None) -> _Versioned[T]:
        return (
            _Versioned(self._format.load(item["document"]), item["version"]) if item else _Versioned(None, "")
        )

    def _write(self, read: _Versioned[T], changed: _Versioned[T]) -> _Versioned[T]:
        version = new_version()
        if changed.value is None:
            self._table.delete(self._key, UNCHANGED_SINCE_READ, read=read.version, version=version)
        else:
            row = {"pk": self._key[0], "sk": self._key[1], "document": self._format.dump(changed.value)}
            replace_unless_in_old_use(self._table, row, read.value, read.version, version)
        return replace(changed, version=version)
