"""The rows about the endpoint. They have a partition of their own, which consumers' code may not write."""

from sursa_inbox.model.recovery.window import Progress
from sursa_inbox.storage import formats
from sursa_inbox.storage.documents import Document
from sursa_inbox.storage.expected_events import ExpectedEvents
from sursa_inbox.storage.legacy.progress import AnyProgress
from sursa_inbox.storage.table import Table

PARTITION = "setup"
PROGRESS = AnyProgress(Progress)


class Setup:
    def __init__(self, table: Table) -> None:
        self.connection = Document(table, (PARTITION, "connection"), formats.endpoint.CONNECTION)
        self.progress = Document(table, (PARTITION, "progress"), PROGRESS)
        self.expected_events = ExpectedEvents(table, PARTITION)
        self.migration = Document(table, (PARTITION, "migration"), formats.migration.MIGRATION)
        self.rotation = Document(table, (PARTITION, "rotation"), formats.endpoint.ROTATION)
