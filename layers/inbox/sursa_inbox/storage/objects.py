"""The row with an object's facts. Its key sorts beside the lanes', so that one query reads both."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import datetime

from sursa_inbox import clock
from sursa_inbox.model.events.object_facts import ObjectFacts, id_mark
from sursa_inbox.model.events.stored_event import State, StoredEvent
from sursa_inbox.model.keys import stamp
from sursa_inbox.storage.table import FORMAT, ConditionFailed, Item, Table

SORT = "lanes"


class Objects:
    def __init__(self, table: Table) -> None:
        self._table = table

    def facts(self, partition: str) -> ObjectFacts:
        return from_item(self._table.get((partition, SORT)) or {})

    def facts_of(self, partitions: Iterable[str]) -> dict[str, ObjectFacts]:
        """For those of the objects that have any."""
        items = self._table.get_many([(partition, SORT) for partition in partitions])
        return {key[0]: from_item(item) for key, item in items.items()}

    def is_known(self, partition: str) -> bool:
        """Whether anything of the object is stored."""
        return any(self._table.query("#pk = :pk", page=1, newest_first=True, pk=partition))

    def note_erased(self, partition: str) -> None:
        self._advance(partition, "erased_at", clock.now())

    def note_erased_events(self, partition: str, events: Collection[StoredEvent]) -> None:
        if marks := {id_mark(event.id) for event in events if event.state is State.UNREADABLE}:
            self._table.update((partition, SORT), {"format": FORMAT}, add={"erased_ids": marks})
        if times := [event.created_at for event in events if event.state is not State.UNREADABLE]:
            self._advance(partition, "newest_erased", max(times))

    def note_hidden(self, partition: str, created_at: datetime, *, by_move: bool) -> None:
        self._advance(
            partition, "hidden_at", created_at, hidden_noted_at=stamp(clock.now()), hidden_by_move=by_move
        )

    def note_unsent(self, partition: str, created_at: datetime, collection: str) -> None:
        self._advance(partition, "unsent_at", created_at, unsent_from=collection)

    def _advance(self, partition: str, attribute: str, moment: datetime, **others: object) -> None:
        is_later = f"attribute_not_exists(#{attribute}) OR #{attribute} < :moment"
        changes = {attribute: stamp(moment), "format": FORMAT} | others
        with suppress(ConditionFailed):
            self._table.update((partition, SORT), changes, is_later, moment=stamp(moment))


def from_item(item: Item) -> ObjectFacts:
    def time(attribute: str) -> datetime | None:
        return datetime.fromisoformat(item[attribute]) if attribute in item else None

    times = time("erased_at"), time("newest_erased"), time("hidden_at"), time("hidden_noted_at")
    erased_ids, by_move = frozenset(item.get("erased_ids", ())), item.get("hidden_by_move", False)
    return ObjectFacts(*times, erased_ids, by_move, time("unsent_at"), item.get("unsent_from"))
