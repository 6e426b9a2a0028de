"""The events about the endpoint that the inbox expects in the feed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from uuid import uuid4

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.errors import SursaRefused
from sursa_inbox.model.recovery.expected_event import ExpectedEvent
from sursa_inbox.model.recovery.window import FEED_KEEPS
from sursa_inbox.storage import formats
from sursa_inbox.storage.table import Table

PREFIX = "expected#"
LONGEST_CALL = timedelta(seconds=15)  # of one try, for a caller that dies meanwhile
REFUSED = "-"  # in the place of an event's id


class ExpectedEvents:
    def __init__(self, table: Table, partition: str) -> None:
        self._table = table
        self._partition = partition

    @contextmanager
    def own_call(self) -> Iterator[None]:
        """Around each call that does something to the endpoint."""
        call = ExpectedEvent(uuid4().hex, clock.now(), clock.now() + LONGEST_CALL)
        self.put(call)
        try:
            yield
        except SursaRefused:
            call = replace(call, event_id=REFUSED)
            raise
        finally:
            with suppress(*AWS_ERRORS):  # the caller must get the reply, which may hold a secret
                self.put(replace(call, end=clock.now()))

    def put(self, expected: ExpectedEvent) -> None:
        document = formats.endpoint.EXPECTED_EVENT.dump(expected)
        expiry = int((expected.end + FEED_KEEPS + timedelta(days=1)).timestamp())
        row = {"pk": self._partition, "sk": PREFIX + expected.name, "document": document}
        self._table.put(row | {"expires_at": expiry})

    def all(self) -> list[ExpectedEvent]:
        items = self._table.query(
            "#pk = :pk AND begins_with(#sk, :prefix)", page=500, pk=self._partition, prefix=PREFIX
        )
        return [formats.endpoint.EXPECTED_EVENT.load(item["document"]) for item in items]
