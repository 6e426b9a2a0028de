"""The keys to Sursa: from Secrets Manager, unless an operator brings their own."""

from dataclasses import dataclass, field

from sursa_inbox.aws.secrets import Secret
from sursa_inbox.errors import SecretError, SursaRefused
from sursa_inbox.model.endpoint.connection import Connection
from sursa_inbox.sursa.api import FEED, Admin, Reader
from sursa_inbox.sursa.client import Client, read_key

NOT_CONNECTED = "The stack is not connected to Sursa. Run `sursa-inbox connect`."
NO_ADMIN_KEY = (
    "There is no admin key in AWS. Set SURSA_ADMIN_KEY where you run this command, or store one with "
    "`sursa-inbox connect --store-admin-key`."
)
NO_READER_KEY = (
    "There is no reader key. In Sursa, make a key with the endpoint's role, data profile and collections, "
    "set SURSA_READER_KEY to it, and run `sursa-inbox connect`."
)
READER_TOO_STRONG = (
    "The reader key is an admin key that manages webhooks. Consumers can read it, and it decides what the feed "
    "may bring in: make one with just the endpoint's role, data profile and collections."
)


@dataclass(frozen=True)
class Access:
    sursa_url: str
    stored_admin_key: Secret
    stored_reader_key: Secret
    own_admin_key: str = field(default="", repr=False)
    own_reader_key: str = field(default="", repr=False)

    def admin_key(self) -> str:
        return read_key(self.own_admin_key or self.stored_admin_key.read(), "admin")

    def reader_key(self) -> str:
        return read_key(self.own_reader_key or self.stored_reader_key.read(), "reader")

    def admin(self) -> Admin | None:
        key = self.admin_key()
        return Admin(self.sursa_url, key) if key else None

    def reader(self, connection: Connection) -> Reader | None:
        key = self.reader_key()
        return Reader(self.sursa_url, key, connection.paths) if key else None

    def check_keys_differ(self) -> None:
        if self.reader_key() and self.reader_key() == self.admin_key():
            raise SecretError(READER_TOO_STRONG)

    def check_reader_key(self) -> None:
        """It must be one that Sursa knows, and must not open the feed."""
        try:
            Client(self.sursa_url, self.reader_key(), "reader").get(FEED, limit=1)
        except SursaRefused as refusal:
            if refusal.status != 403:
                raise
        else:
            raise SecretError(READER_TOO_STRONG)
