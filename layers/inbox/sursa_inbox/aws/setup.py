"""The rows about the endpoint. They have a partition of their own, which consumers' code may not write."""

from pydantic import TypeAdapter

from sursa_inbox.aws.documents import Document
from sursa_inbox.aws.table import Table
from sursa_inbox.rules.connection import Connection
from sursa_inbox.rules.rotation import Rotation
from sursa_inbox.rules.window import Progress

PARTITION = "setup"

_CONNECTION = TypeAdapter(Connection)
_ROTATION = TypeAdapter(Rotation)
_PROGRESS = TypeAdapter(Progress)


class Setup:
    def __init__(self, table: Table) -> None:
        self.connection = Document(table, (PARTITION, "connection"), _CONNECTION)
        self.progress = Document(table, (PARTITION, "progress"), _PROGRESS)
        self.rotation = Document(table, (PARTITION, "rotation"), _ROTATION)
