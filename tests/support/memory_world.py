"""The world on the in-memory AWS. boto3 checks and serialises each call; only the wire is missing."""

import logging
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from unittest.mock import patch

from botocore.awsrequest import AWSResponse

from sursa_inbox import clock
from sursa_inbox.storage.table import decode
from sursa_inbox.sursa import transport
from sursa_inbox.telemetry import muted
from tests.support.memory_aws import MemoryAws, Refusal
from tests.support.time import VirtualClock
from tests.support.world import WatchedClients, World

VISIBILITY = 720


class MemoryClients(WatchedClients):
    def __init__(self):
        super().__init__()
        self.session.events.register("before-call", self._answer)

    def _answer(self, context, **_):
        try:
            status, reply = 200, self.world.answer(context["call"])
        except Refusal as refusal:
            status, reply = 400, {"Error": {"Code": refusal.code}, **refusal.fields}
        return AWSResponse("", status, {}, None), reply


clients = cache(MemoryClients)


class MemoryWorld(World):
    START = datetime(2026, 12, 31, 10, tzinfo=UTC)

    def __init__(self, seed=1, time=None):
        time = time or VirtualClock(self.START)
        self.aws = MemoryAws(lambda: time.moment.timestamp())
        super().__init__(time, clients(), seed)
        [self.table] = self.aws.tables.values()

    @contextmanager
    def running(self):
        with (
            patch.multiple(clock, now=self.time.now, sleep=self.time.advance),
            patch.object(transport, "send", self.send),
            muted(),
        ):
            logging.disable(logging.CRITICAL)
            try:
                yield self
            finally:
                logging.disable(logging.NOTSET)
        assert self.denied == [], self.denied

    def answer(self, call):
        return self.aws.call(call.operation, call.params)

    def take_notices(self):
        taken, self.aws.messages = self.aws.messages, []
        return [message.body for message in taken]

    def items(self):
        return [decode(item) for item in self.table.main.items.values()]
