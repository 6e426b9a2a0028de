"""The evidence on whether to believe a 404: the paths that have worked, and recent unexplained absences."""

from datetime import datetime

from sursa_inbox import clock
from sursa_inbox.model.keys import stamp
from sursa_inbox.storage.flags import ConsumerFlags, FlagsRow, object_mark


def has_worked(flags: ConsumerFlags, path: str) -> bool:
    return path in flags.members("paths")


def is_absent(flags: ConsumerFlags, consumer: str, partition: str) -> bool:
    return object_mark(partition) in flags.members(f"absent:{consumer}")


def last_absence(flags: ConsumerFlags, consumer: str) -> datetime | None:
    return flags.time(f"absent-at:{consumer}")


class Absences:
    def __init__(self, row: FlagsRow) -> None:
        self._row = row

    def note_working(self, path: str) -> ConsumerFlags:
        return self._row.update({}, add={"paths": {path}})

    def note(self, consumer: str, partition: str, most: int) -> int:
        """Returns how many objects are absent. The row is read with every event, so it keeps at most `most`."""
        mark = {f"absent:{consumer}": {object_mark(partition)}}
        flags = self._row.update({f"absent-at:{consumer}": stamp(clock.now())}, add=mark)
        if (number := len(flags.members(f"absent:{consumer}"))) > most:
            self._row.update({}, discard=mark)
        return number

    def explain(self, consumer: str, partition: str) -> None:
        self._row.update({}, discard={f"absent:{consumer}": {object_mark(partition)}})

    def forget(self, consumer: str) -> None:
        self._row.update({f"absent:{consumer}": None, f"absent-at:{consumer}": None})
