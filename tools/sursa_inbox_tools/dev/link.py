"""Connects the local stack to a Sursa: the simulated one, or the one that the environment names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from sursa_inbox import clock, wiring
from sursa_inbox.errors import InboxError
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.endpoint.connection import Connection
from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox.model.recovery.window import Progress
from sursa_inbox.sursa.client import read_key
from sursa_inbox.sursa.transport import checked_url
from sursa_inbox_tools.parse import bare
from sursa_inbox_tools.simulator import Endpoint, Sursa

EVERYTHING = Scope(events=("*",), collections=())


@dataclass(frozen=True)
class Link:
    api_url: str
    endpoint_id: str
    scope: Scope | None
    admin_key: str = field(repr=False)
    reader_key: str = field(repr=False)

    @classmethod
    def from_variables(cls, variables: Mapping[str, str], scope: Scope | None) -> Self | None:
        if not (url := bare(variables.get("SURSA_API_URL", ""))):
            return None
        admin, reader = (variables.get(f"SURSA_{role}_KEY", "") for role in ("ADMIN", "READER"))
        try:
            url = checked_url(url)
        except InboxError as error:
            raise InboxError(f"SURSA_API_URL: {error}") from None
        endpoint_id = bare(variables.get("SURSA_WEBHOOK_ID", ""))
        link = cls(url, endpoint_id, scope, read_key(admin, "admin"), read_key(reader, "reader"))
        if link.admin_key and link.endpoint_id and not scope:
            raise InboxError(
                "The admin key shows more than the endpoint sees, so repeat the endpoint's settings: "
                '--events "card.*" and --collection NAME or --all-collections.'
            )
        return link

    @classmethod
    def simulated(
        cls, sursa: Sursa, api_url: str, url: str, secret: str, scope: Scope
    ) -> tuple[Self, Endpoint]:
        role, payload = "admin" if scope.admin else "reader", "thin" if scope.thin else "full"
        endpoint = sursa.register(
            url, scope.events, scope.collections, scope.tags, role, scope.data_profile, payload, secret
        )
        reader_key = sursa.issue_key(role, (), scope.collections, scope.data_profile)
        return cls(api_url, endpoint.id, scope, sursa.admin_key, reader_key), endpoint

    def store(self, inbox: Inbox) -> None:
        """What `connect` does for a deployed stack. The endpoint's address is learnt at the first check."""
        wiring.access(inbox, self.admin_key, self.reader_key).check_keys_differ()
        for secret, key in ((inbox.admin_key, self.admin_key), (inbox.reader_key, self.reader_key)):
            if key:
                secret.write(key)
        if self.scope:
            now = clock.now()
            connection = Connection(
                self.endpoint_id, "", self.scope, now, {}, bool(self.admin_key), tested=True
            )
            inbox.setup.connection.change(lambda _: connection)
            inbox.setup.progress.change(lambda _: Progress(now, now))
