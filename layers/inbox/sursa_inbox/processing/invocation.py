"""What all the passes of one invocation share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sursa_inbox import clock
from sursa_inbox.consumers.calls import Processes
from sursa_inbox.errors import Busy
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.consumers.deployment import Deployment
from sursa_inbox.model.consumers.schedule import MOST_REQUESTS
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.keys import object_name
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.lanes.work import runnable_at
from sursa_inbox.processing.tasks import Tasks
from sursa_inbox.storage.consumer_states import state_in
from sursa_inbox.storage.flags import ConsumerFlags
from sursa_inbox.telemetry import cause, logger

RESERVE = timedelta(seconds=15)  # for the writes after the last call
LONGEST_DELAY = timedelta(seconds=90)  # of a wake-up. The sweeper sees in time what is due later.
MOST_HOPS = 9  # Lambda stops a function that feeds its own queue at 16. The sweeper starts a new count.


@dataclass(frozen=True)
class Invocation:
    inbox: Inbox
    processes: Processes
    deadline: datetime
    hops: int = 0
    began: datetime = field(default_factory=lambda: clock.now())
    tasks: Tasks[str] = field(default_factory=Tasks)  # it ends when these have. Each returns its name.

    def has_time_for(self, seconds: float = 0) -> bool:
        return clock.now() + timedelta(seconds=seconds) + RESERVE <= self.deadline

    def deployment(self, flags: ConsumerFlags) -> Deployment:
        """The deployed consumers, brought up to date with this instance's unless its code is older."""
        catalog = self.processes.catalog()

        def update(found: Deployment) -> Deployment:
            if not found.yields_to(catalog.build, catalog.loaded_at, self.began):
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

        return self.inbox.deployments.change(flags, update)

    def is_outdated(self, deployment: Deployment) -> bool:
        return self.processes.catalog().build != deployment.build

    def can_call(self, spec: Spec, deployment: Deployment) -> bool:
        loaded = self.processes.catalog().specs.get(spec.name) == spec
        return loaded and not self.is_outdated(deployment) and self.has_time_for(spec.timeout)

    @property
    def can_hop(self) -> bool:
        return self.hops < MOST_HOPS

    def wake(self, consumer: str, at: datetime, lanes: Iterable[str] = ()) -> None:
        if self.can_hop and at <= clock.now() + LONGEST_DELAY:
            self.inbox.wake_queue.wake(consumer, lanes, at=at, hops=self.hops + 1)

    def wake_for(self, *lanes: Lane, flags: ConsumerFlags | None = None) -> None:
        """If these lanes of one consumer have work that could run soon. A leased one is its owner's to pass on."""
        now, consumer = clock.now(), lanes[0].consumer
        state = state_in(flags or self.inbox.flags.read(), consumer)
        works = {lane.partition: lane.work(now) for lane in lanes if not lane.is_leased(now)}
        times = {name: at for name, work in works.items() if work and (at := runnable_at(*work, state))}
        if times:
            self.wake(consumer, min(times.values()), list(times)[:MOST_REQUESTS])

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
