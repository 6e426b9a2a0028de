"""Rows that are one JSON document each."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from sursa_inbox.storage.formats import Format
from sursa_inbox.storage.table import (
    ABSENT_OR_OWN,
    UNCHANGED_SINCE_READ,
    ConditionFailed,
    Item,
    Key,
    Table,
    new_version,
)

T = TypeVar("T")


class Document(Generic[T]):
    def __init__(self, table: Table, key: Key, stored: Format[T]) -> None:
        self._table = table
        self._key = key
        self._format = stored

    def read(self) -> T | None:
        return self.parse(self._table.get(self._key))

    def change(self, step: Callable[[T | None], T | None], **attributes: Any) -> T | None:
        """Write `step` of the document, taking it again if another writer came first. None removes it."""
        item = self._table.get(self._key)
        while (changed := step(found := self.parse(item))) != found:
            versions = {"read": item and item["version"], "version": new_version()}
            try:
                if changed is None:
                    self._table.delete(self._key, UNCHANGED_SINCE_READ, **versions)
                else:
                    text = self._format.dump(changed)
                    row = {
                        "pk": self._key[0],
                        "sk": self._key[1],
                        "version": versions["version"],
                        "document": text,
                    }
                    self._table.put(
                        row | attributes, UNCHANGED_SINCE_READ if item else ABSENT_OR_OWN, **versions
                    )
            except ConditionFailed as failure:
                item = failure.found
            else:
                break
        return changed

    def update(self, step: Callable[[T], T]) -> T | None:
        """Change the document if it is there."""
        return self.change(lambda found: None if found is None else step(found))

    def parse(self, item: Item | None) -> T | None:
        return self._format.load(item["document"]) if item else None
