"""Each consumer's circuit breaker."""

from dataclasses import dataclass
from datetime import datetime

from sursa_inbox.model.keys import stamp
from sursa_inbox.storage.flags import ConsumerFlags, FlagsRow, object_mark


@dataclass(frozen=True)
class Breaker:
    failing_objects: int  # since the last success, or since it last opened
    open_until: datetime | None  # stays set until the next success


def breaker_in(flags: ConsumerFlags, consumer: str) -> Breaker:
    return Breaker(len(flags.members(f"failing:{consumer}")), flags.time(f"rest:{consumer}"))


class Breakers:
    def __init__(self, row: FlagsRow) -> None:
        self._row = row

    def of(self, consumer: str) -> Breaker:
        return breaker_in(self._row.read(), consumer)

    def note_failure(self, consumer: str, partition: str) -> Breaker:
        return breaker_in(
            self._row.update({}, add={f"failing:{consumer}": {object_mark(partition)}}), consumer
        )

    def open(self, consumer: str, until: datetime) -> None:
        self._row.update({f"failing:{consumer}": None, f"rest:{consumer}": stamp(until)})

    def close(self, consumer: str) -> None:
        self._row.update({f"failing:{consumer}": None, f"rest:{consumer}": None})
