"""Which consumers an operator has paused."""

from datetime import datetime

from sursa_inbox import clock
from sursa_inbox.model.keys import stamp
from sursa_inbox.storage.flags import ConsumerFlags, FlagsRow


def paused_in(flags: ConsumerFlags) -> frozenset[str]:
    return flags.members("paused")


def resumed_at(flags: ConsumerFlags, consumer: str) -> datetime | None:
    return flags.time(f"resumed:{consumer}")


class Pauses:
    def __init__(self, row: FlagsRow) -> None:
        self._row = row

    def all(self) -> frozenset[str]:
        return paused_in(self._row.read())

    def pause(self, consumer: str) -> None:
        self._row.update({}, add={"paused": {consumer}})

    def resume(self, consumer: str) -> None:
        self._row.update({f"resumed:{consumer}": stamp(clock.now())}, discard={"paused": {consumer}})
