"""The rows about the endpoint. They have a partition of their own, which consumers' code may not write."""

from sursa_inbox.storage import formats
from sursa_inbox.storage.documents import Document
from sursa_inbox.storage.table import Table

PARTITION = "setup"


class Setup:
    def __init__(self, table: Table) -> None:
        self.connection = Document(table, (PARTITION, "connection"), formats.endpoint.CONNECTION)
        self.progress = Document(table, (PARTITION, "progress"), formats.recovery.PROGRESS)
        self.recheck = Document(table, (PARTITION, "recheck"), formats.mirrors.RECHECK)
        self.migration = Document(table, (PARTITION, "migration"), formats.migration.MIGRATION)
        self.rotation = Document(table, (PARTITION, "rotation"), formats.endpoint.ROTATION)
