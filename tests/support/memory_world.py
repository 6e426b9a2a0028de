"""The world on the in-memory AWS. boto3 checks and serialises each call; only the wire is missing."""

import logging
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from unittest.mock import patch

from botocore.awsrequest import AWSResponse

from sursa_inbox.storage.table import decode
from sursa_inbox.sursa import transport
from sursa_inbox.telemetry import muted
from sursa_inbox_tools.memory_aws import MemoryAws, Refusal
from tests.support.pollers import Pollers
from tests.support.time import VirtualClock
from tests.support.world import WatchedClients, World, legible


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


shared_clients = cache(MemoryClients)


class MemoryWorld(World):
    START = datetime(2026, 12, 31, 10, tzinfo=UTC)
    call_seconds = 0  # what each AWS call of a function takes

    def __init__(self, seed=1, time=None, clients=None):
        time = time or VirtualClock(self.START)
        self.aws = MemoryAws(lambda: time.moment.timestamp())
        super().__init__(time, clients or shared_clients(), seed)
        [self.table] = self.aws.tables.values()
        self.notices, self.wakes = self.aws.queues.values()
        self.wakes.retention = self.template.resources("SQS::Queue")["WakeQueue"]["MessageRetentionPeriod"]
        self.timeouts = self.template.timeouts()
        self.pollers = Pollers(self, seed)

    @property
    def queue_delay(self):
        """Seconds from a send until the message can be received."""
        return self.aws.queue_delay

    @queue_delay.setter
    def queue_delay(self, seconds):
        self.aws.queue_delay = seconds

    @contextmanager
    def running(self):
        with (
            self.time.installed(),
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
        if self.call_seconds and call.function:
            self.time.advance(self.call_seconds)
        return self.aws.call(call.operation, call.params)

    def note_delays(self, call):
        """Its queues are on the virtual clock already."""

    def take(self, queue, delayed_too=False):
        return [message.body for message in self.aws.queues[queue].take(delayed_too)]

    def run_for(self, seconds):
        """Let time pass as on AWS. Invocations that have not ended by then go on whenever time passes again."""
        with self.pollers.running():
            self.time.advance(seconds)

    def items(self):
        return [legible(decode(item)) for item in self.table.main.items.values()]
