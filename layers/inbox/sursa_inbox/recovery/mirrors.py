"""Keeps mirrors true where no event reaches them: it asks them to read their objects again."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from sursa_inbox import clock
from sursa_inbox.aws.queue import Queue
from sursa_inbox.aws.secrets import Secret
from sursa_inbox.errors import SecretError
from sursa_inbox.model.absence import Recheck
from sursa_inbox.model.command import Action
from sursa_inbox.model.connection import Connection
from sursa_inbox.model.envelope import Envelope
from sursa_inbox.model.job import Task
from sursa_inbox.model.keys import digest
from sursa_inbox.model.rotation import fingerprint
from sursa_inbox.model.stored_event import sync_request
from sursa_inbox.storage.events import Events
from sursa_inbox.storage.jobs import Jobs
from sursa_inbox.storage.lanes import Lanes
from sursa_inbox.storage.mirrors import Mirrors
from sursa_inbox.storage.objects import Objects
from sursa_inbox.storage.setup import Setup
from sursa_inbox.sursa.client import read_key
from sursa_inbox.telemetry import logger

RECHECK_WITHOUT_A_FEED = timedelta(days=1)
RECHECK_RATE = 2  # objects a second


@dataclass(frozen=True)
class Unsent:
    """An event from the feed that is not handed over."""

    envelope: Envelope
    explains_absence: bool


@dataclass(frozen=True)
class MirrorWatch:
    objects: Objects
    lanes: Lanes
    events: Events
    mirrors: Mirrors
    jobs: Jobs
    setup: Setup
    queue: Queue
    reader_key: Secret

    def note_unsent(self, events: Iterable[Unsent]) -> None:
        """Nothing is stored about an object that the inbox has never had. A repeat changes nothing."""
        by_object: defaultdict[str, list[Unsent]] = defaultdict(list)
        for event in events:
            if event.envelope.object:
                by_object[event.envelope.partition].append(event)
        deployed = self.mirrors.deployed() if by_object else None
        for partition, unsent in by_object.items():
            if not self.objects.is_known(partition):
                continue
            # First the explanation, since the read that follows may need it.
            if explaining := [each.envelope.created_at for each in unsent if each.explains_absence]:
                self.objects.note_hidden(partition, max(explaining))
            newest = max((each.envelope for each in unsent), key=lambda each: (each.created_at, each.id))
            for name, lane in self.lanes.of(partition).items():
                if lane.mirror and (deployed is None or name in deployed):
                    self._request_read(name, newest)

    def recheck_holdings(self, connection: Connection) -> None:
        """After the endpoint's view or the reader key has changed, and daily where there is no feed."""
        now, scope = clock.now(), connection.current_scope
        last = self.setup.recheck.read()
        key = None
        with suppress(SecretError):  # a mirror's own read reports a malformed key
            key = fingerprint(read_key(self.reader_key.read(), "reader"))
        previous = last or Recheck(now, connection.scope, key=key)
        overdue = not connection.admin_key_in_aws and now - previous.at >= RECHECK_WITHOUT_A_FEED
        if not (
            previous.owed or overdue or key != previous.key or not scope.sees_the_same_as(previous.scope)
        ):
            if last is None:
                self.setup.recheck.change(lambda found: found or previous)
            return
        # The new scope is stored before any read is asked for, and stays owed until all have been.
        self.setup.recheck.change(lambda _: previous.after(scope, key, now))
        for mirror in sorted(self.mirrors.deployed() or ()):
            if tasks := [Task(partition) for partition in sorted(self.lanes.mirrored(mirror))]:
                job = self.jobs.submit(Action.SYNC, mirror, tasks, RECHECK_RATE)
                logger.info("mirror_recheck", consumer=mirror, job=job.id, objects=len(tasks))
        self.setup.recheck.update(Recheck.requested)

    def _request_read(self, mirror: str, cause: Envelope) -> None:
        assert cause.object is not None
        name = f"sync-{digest(f'{mirror} {cause.id}')[:24]}"
        if self.events.add(sync_request(name, mirror, cause.object, clock.now())) is None:
            self.queue.notify_all([cause.partition])
