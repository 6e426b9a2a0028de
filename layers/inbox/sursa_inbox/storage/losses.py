"""Possible losses, and their acceptances. They are in the partition that consumers' code may not write."""

from collections.abc import Iterator
from datetime import datetime

from sursa_inbox import clock
from sursa_inbox.model.keys import stamp
from sursa_inbox.model.recovery.loss import Acceptance, Loss
from sursa_inbox.model.recovery.receipt import RECEIPTS_KEPT
from sursa_inbox.storage import formats
from sursa_inbox.storage.setup import PARTITION
from sursa_inbox.storage.table import Table

IN_RANGE = "#pk = :pk AND #sk BETWEEN :first AND :last"
# Accepted losses are kept apart, so that looking for open ones stays cheap.
OPEN, ACCEPTED, ACCEPTANCE = "loss#", "loss-accepted#", "acceptance#"


class Losses:
    def __init__(self, table: Table) -> None:
        self._table = table

    def add(self, loss: Loss, *, accepted: bool) -> None:
        """An open one never expires."""
        row = {"pk": PARTITION, "sk": _sort(loss, accepted), "document": formats.recovery.LOSS.dump(loss)}
        expiry = int((clock.now() + RECEIPTS_KEPT).timestamp()) if accepted else None
        self._table.put(row | {"expires_at": expiry})

    def remove(self, loss: Loss) -> None:
        self._table.delete((PARTITION, _sort(loss, False)))

    def between(self, first: datetime | None, last: datetime | None, *, accepted: bool) -> Iterator[Loss]:
        """Oldest first, with both ends."""
        prefix = ACCEPTED if accepted else OPEN
        ends = prefix + (stamp(first) if first else ""), f"{prefix}{stamp(last) if last else ''}~"
        return map(formats.recovery.LOSS.load, self._documents(*ends))

    def accept(self, acceptance: Acceptance) -> None:
        sort = f"{ACCEPTANCE}{stamp(acceptance.at)}#{acceptance.id}"
        self._table.put(
            {"pk": PARTITION, "sk": sort, "document": formats.recovery.ACCEPTANCE.dump(acceptance)}
        )

    def acceptances(self) -> list[Acceptance]:
        """Oldest first."""
        return list(map(formats.recovery.ACCEPTANCE.load, self._documents(ACCEPTANCE, f"{ACCEPTANCE}~")))

    def _documents(self, first: str, last: str) -> Iterator[str]:
        if first <= last:  # or DynamoDB would refuse
            for item in self._table.query(IN_RANGE, pk=PARTITION, first=first, last=last):
                yield item["document"]


def _sort(loss: Loss, accepted: bool) -> str:
    return f"{ACCEPTED if accepted else OPEN}{stamp(loss.created_at)}#{loss.id}"
