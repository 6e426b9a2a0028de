"""The receipts, and the daily pass's own row. They are in the partition that consumers' code may not write."""

from collections.abc import Iterable
from datetime import date

from sursa_inbox.model.recovery.comparison import Span
from sursa_inbox.model.recovery.receipt import RECEIPTS_KEPT, Receipt
from sursa_inbox.storage import formats
from sursa_inbox.storage.documents import Document
from sursa_inbox.storage.setup import PARTITION
from sursa_inbox.storage.table import Key, Table


class Receipts:
    def __init__(self, table: Table) -> None:
        self._table = table
        self.daily = Document(table, (PARTITION, "daily"), formats.recovery.DAILY)

    def of(self, days: Iterable[date]) -> dict[date, Receipt]:
        items = self._table.get_many([_key(day) for day in days])
        receipts = (formats.recovery.RECEIPT.load(item["document"]) for item in items.values())
        return {receipt.day: receipt for receipt in receipts}

    def put(self, receipt: Receipt) -> None:
        partition, sort = _key(receipt.day)
        expiry = Span.of_day(receipt.day).end + RECEIPTS_KEPT
        row = {"pk": partition, "sk": sort, "document": formats.recovery.RECEIPT.dump(receipt)}
        self._table.put(row | {"expires_at": int(expiry.timestamp())})


def _key(day: date) -> Key:
    return PARTITION, f"receipt#{day}"
