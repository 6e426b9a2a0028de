"""The row with a consumer's lease, its wake-ups and the time of its last paced call."""

from sursa_inbox.model.consumers.schedule import Schedule
from sursa_inbox.storage import formats
from sursa_inbox.storage.documents import Document
from sursa_inbox.storage.table import Table


def schedule_of(table: Table, consumer: str) -> Document[Schedule]:
    return Document(table, ("consumers", consumer), formats.processing.SCHEDULE)
