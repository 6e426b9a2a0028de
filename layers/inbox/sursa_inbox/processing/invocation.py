"""What all the threads of one invocation share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from sursa_inbox import clock, threads
from sursa_inbox.consumers.calls import Catalog, Processes
from sursa_inbox.errors import Busy
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.consumers.consumer_state import ConsumerState
from sursa_inbox.model.consumers.deployment import Deployment
from sursa_inbox.model.events.stored_event import StoredEvent
from sursa_inbox.model.keys import object_name
from sursa_inbox.processing.deliveries import DeliveryWatch
from sursa_inbox.scheduler.moment import LONG_AGO
from sursa_inbox.scheduler.news import ConsumersRead, News
from sursa_inbox.scheduler.tuning import MOST_HOPS, RESERVE
from sursa_inbox.storage.consumer_states import state_in
from sursa_inbox.storage.flags import MOST_EVENTS_READ, ConsumerFlags
from sursa_inbox.storage.table import Key
from sursa_inbox.telemetry import cause, logger


@dataclass(frozen=True)
class Consumers:
    """What one reading of the flags row says of the consumers, and what this instance has loaded."""

    flags: ConsumerFlags
    catalog: Catalog
    deployment: Deployment
    states: dict[str, ConsumerState]
    loaded: frozenset[str]  # this instance can call them


@dataclass(frozen=True)
class Row:
    """An event, read together with the flags."""

    event: StoredEvent | None
    consumers: Consumers
    read_at: datetime


@dataclass(frozen=True)
class Letter:
    news: Sequence[News]
    is_last: bool = False  # of its task


class Invocation:
    def __init__(self, inbox: Inbox, processes: Processes, deadline: datetime, hops: int = 0) -> None:
        self.inbox, self.processes, self.deadline, self.hops = inbox, processes, deadline, hops
        self.began = clock.now()
        self.mailbox: threads.Mailbox[Letter] = threads.Mailbox()
        self.deliveries = DeliveryWatch(inbox)
        self._lock = threads.lock()
        self._newest: Consumers | None = None
        self._newest_at = LONG_AGO

    @property
    def can_hop(self) -> bool:
        return self.hops < MOST_HOPS

    def has_time_for(self, seconds: float = 0) -> bool:
        return clock.now() + timedelta(seconds=seconds) + RESERVE <= self.deadline

    def post(self, *news: News) -> None:
        self.mailbox.put(Letter(news))

    def read_flags(self) -> Consumers:
        read_at = clock.now()
        return self.consumers(self.inbox.flags.read(), read_at)

    def read_rows(self, keys: Sequence[Key]) -> Iterator[Row]:
        for start in range(0, len(keys), MOST_EVENTS_READ):
            read_at = clock.now()
            events, flags = self.inbox.flags.read_with_all(list(keys[start : start + MOST_EVENTS_READ]))
            consumers = self.consumers(flags, read_at)
            yield from (Row(event, consumers, read_at) for event in events)

    def consumers(self, flags: ConsumerFlags, read_at: datetime) -> Consumers:
        """Every reading of the flags passes through here, so that the scheduler learns of each change."""
        found, catalog = self._newest, self.processes.catalog()
        if found is None or (found.flags, found.catalog) != (flags, catalog):
            found = self._interpret(flags, catalog)
        with self._lock:
            if read_at >= self._newest_at:
                if found is not self._newest:
                    outdated = not _is_of(catalog, found.deployment)
                    self.post(
                        ConsumersRead(read_at, found.deployment.specs, found.states, found.loaded, outdated)
                    )
                self._newest, self._newest_at = found, read_at
        return found

    def _interpret(self, flags: ConsumerFlags, catalog: Catalog) -> Consumers:
        """The deployed consumers are brought up to date with this instance's, unless its code is older."""

        def update(found: Deployment) -> Deployment:
            if not (_is_of(catalog, found) or found.yields_to(catalog.build, catalog.loaded_at, self.began)):
                return found
            return found.merged(
                catalog.build,
                catalog.loaded_at,
                catalog.specs,
                imported=catalog.modules,
                broken=catalog.broken,
                loading=catalog.loading,
                now=clock.now(),
            )

        deployment = self.inbox.deployments.change(flags, update)
        specs = deployment.specs
        own = catalog.specs if _is_of(catalog, deployment) else {}
        loaded = frozenset(name for name, spec in specs.items() if own.get(name) == spec)
        return Consumers(flags, catalog, deployment, {name: state_in(flags, name) for name in specs}, loaded)

    @contextmanager
    def surviving_errors(self, partition: str = "", consumer: str | None = None) -> Iterator[None]:
        """What is left unfinished has a due time, so an error costs only a delay, and only here."""
        try:
            yield
        except Busy as busy:
            logger.info("pass_deferred", object=object_name(partition), consumer=consumer, reason=str(busy))
        except Exception as error:
            logger.error("visit_failed", object=object_name(partition), consumer=consumer, cause=cause(error))
            self.inbox.measure(ProcessorErrors=1)


def _is_of(catalog: Catalog, deployment: Deployment) -> bool:
    return deployment.is_of(catalog.build, catalog.specs, catalog.modules)
