"""One invocation: start a pass for each message, and look for other work for as long as any pass runs.

Every message counts as used, even after an error. What is unfinished has a due time, and the sweeper comes back
within minutes, whereas a notice left on the queue would block its object for the visibility timeout.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from random import sample

from sursa_inbox import clock
from sursa_inbox.aws.wake_queue import Notice, WakeUp, wake_up
from sursa_inbox.consumers.calls import Catalog, Processes
from sursa_inbox.errors import Busy
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.consumers.consumer_state import PROBE_EVERY
from sursa_inbox.model.consumers.schedule import Schedule
from sursa_inbox.model.keys import stamp
from sursa_inbox.model.lanes.retry import NOTICE_GRACE
from sursa_inbox.processing.consumer_pass import LOOK_EVERY, ConsumerPass
from sursa_inbox.processing.invocation import LONGEST_DELAY, RESERVE, Invocation
from sursa_inbox.processing.object_pass import ObjectPass
from sursa_inbox.processing.share import LEASE
from sursa_inbox.storage.event_rows import DueCategory
from sursa_inbox.storage.leases import Lease
from sursa_inbox.storage.schedules import schedule_of
from sursa_inbox.sweeping.due_consumers import due_consumers
from sursa_inbox.telemetry import logger

OBJECTS, IMPORTS = "the objects", "the imports"  # names of tasks. No consumer's name has a space.
SHARE = timedelta(seconds=5)  # for one object, while others of its batch wait
# A new event that has waited this long is taken from the index, by an invocation that has to stay anyway.
HELP_AFTER, HELP_FROM_A_WAKE_UP_AFTER = timedelta(seconds=0.25), timedelta(seconds=30)
LOOK_AGAIN_AFTER = timedelta(seconds=10)  # at an object or a consumer, if nothing about it has changed
UNSERVED_AFTER = timedelta(seconds=2)  # by then a wake-up that found a slot would have started a pass
WAIT_FOR_THE_SWEEPER = timedelta(seconds=130)  # after the last hop, so that what is due soon is not late


def process(
    inbox: Inbox, processes: Processes, messages: Sequence[Notice | WakeUp], deadline: datetime
) -> None:
    hops = [message.hops for message in messages if message.hops is not None]
    invocation = Invocation(inbox, processes, deadline, max(hops, default=0))
    catalog = processes.catalog()
    for module, failure in catalog.broken.items():
        logger.error("import_failed", consumer_module=module, cause=failure.cause)
    if catalog.broken:
        inbox.measure(ImportFailures=len(catalog.broken))
    _Passes(invocation, from_wake_queue=bool(hops)).run(messages)


def describe(inbox: Inbox, processes: Processes, deadline: datetime) -> Catalog:
    """The consumers that are deployed. Asking makes a new one known, even if no event has come yet."""
    invocation = Invocation(inbox, processes, deadline)
    catalog = processes.catalog(complete=True)
    invocation.deployment(inbox.flags.read())
    return catalog.printable()


@dataclass(frozen=True)
class _LastPass:
    due: datetime | None  # what the index showed when it began
    again_at: datetime
    unscheduled: bool = False  # no wake-up is on its way for `again_at`


class _Passes:
    def __init__(self, invocation: Invocation, *, from_wake_queue: bool) -> None:
        self._invocation = invocation
        self._inbox = invocation.inbox
        self._from_wake_queue = from_wake_queue
        self._holds_notices = False  # then their objects' next notices wait for this invocation's end
        self._running: set[str] = set()
        self._helped: dict[str, datetime] = {}
        self._last: dict[str, _LastPass] = {}

    def run(self, messages: Sequence[Notice | WakeUp]) -> None:
        if objects := list(dict.fromkeys(each.partition for each in messages if isinstance(each, Notice))):
            self._start(OBJECTS, partial(self._pass_objects, objects))
        if self._invocation.processes.catalog().loading:
            self._start(IMPORTS, partial(self._finish_imports, objects))
        self._holds_notices = any(isinstance(each, Notice) and each.hops is None for each in messages)
        wake_ups = [each for each in messages if isinstance(each, WakeUp)]
        for name in dict.fromkeys(each.consumer for each in wake_ups):
            lanes = tuple(lane for each in wake_ups if each.consumer == name for lane in each.lanes)
            self._start(name, partial(self._pass_consumer, name, lanes, None))

        tasks, look_at = self._invocation.tasks, clock.now() + LOOK_EVERY
        while tasks.running or self._stands_in_for_a_wake_up():
            if ended := tasks.next(look_at):
                self._running.discard(ended)
            elif clock.now() >= look_at:
                with self._invocation.surviving_errors():
                    self._look_for_work()
                look_at = clock.now() + (HELP_AFTER if self._holds_notices else LOOK_EVERY)

    def _start(self, name: str, work: Callable[[], None]) -> None:
        def task() -> str:
            with self._invocation.surviving_errors(consumer=None if name in (OBJECTS, IMPORTS) else name):
                work()
            return name

        self._running.add(name)
        self._invocation.tasks.start(task)

    def _pass_objects(self, partitions: list[str]) -> None:
        invocation = self._invocation
        last_start = invocation.deadline - RESERVE
        for partition in partitions:
            until = min(last_start, clock.now() + SHARE) if len(partitions) > 1 else last_start
            with invocation.surviving_errors(partition):
                if not ObjectPass(invocation, partition).run(until) and invocation.can_hop:
                    self._inbox.wake_queue.remind([partition], invocation.hops + 1)

    def _finish_imports(self, partitions: list[str]) -> None:
        """Lambda would freeze them with the invocation's end. Then the events that were kept can go on."""
        self._invocation.processes.catalog(complete=True)
        if not self._invocation.processes.catalog().loading:
            self._pass_objects(partitions)

    def _pass_consumer(self, name: str, lanes: tuple[str, ...], due: datetime | None) -> None:
        """`due` is None for a wake-up, and otherwise what the index has shown."""
        row = schedule_of(self._inbox.table, name)
        self._last[name] = _LastPass(due, clock.now() + LOOK_AGAIN_AFTER)
        while True:
            try:
                return self._pass_under_lease(
                    name, Lease(row, LEASE, f"{name} has a pass already.", Schedule()), lanes, due
                )
            except Busy:
                # The owner takes the wake-up over, unless it has let go meanwhile.
                left = None if due else row.update(lambda found: found.with_wake_up(lanes))
                if left is None or left.is_leased(clock.now()):
                    return None

    def _pass_under_lease(
        self, name: str, lease: Lease[Schedule], lanes: tuple[str, ...], due: datetime | None
    ) -> None:
        invocation = self._invocation
        with ExitStack() as afterwards:
            with lease:
                consumer_pass = ConsumerPass(invocation, name, lease)
                afterwards.callback(consumer_pass.finish_calls)
                next_at = consumer_pass.run(lanes)
                # A wake-up that comes before the lease is let go would be left to its owner, which is leaving.
                delayed = next_at is not None and next_at > clock.now()
                unscheduled = delayed and self._schedule(name, lease, next_at)
            if lease.value.woken or (next_at and not delayed):
                next_at, unscheduled = clock.now(), not invocation.can_hop
                invocation.wake(name, next_at)
            if next_at:
                self._last[name] = _LastPass(due, next_at, unscheduled)

    def _schedule(self, name: str, lease: Lease[Schedule], at: datetime | None) -> bool:
        """Send a delayed wake-up, unless one is on its way. True if one is needed, but this was the last hop."""
        now = clock.now()
        if at is None or at > now + LONGEST_DELAY or lease.value.has_wake_up_by(at, now):
            return False
        if self._invocation.can_hop:
            self._invocation.wake(name, at)
            lease.save(lambda found: replace(found, wake_at=at))
        return (
            not self._invocation.can_hop and at <= now + PROBE_EVERY
        )  # the sweeper will do for a longer wait

    def _stands_in_for_a_wake_up(self) -> bool:
        until = self._invocation.began + WAIT_FOR_THE_SWEEPER
        waits = any(last.unscheduled and last.again_at <= until for last in list(self._last.values()))
        return waits and clock.now() < until

    def _look_for_work(self) -> None:
        """This invocation takes up one of few slots. So it does what messages that find no slot would ask for."""
        if not self._invocation.has_time_for():
            return
        if OBJECTS not in self._running and (partitions := self._waiting_objects()):
            self._start(OBJECTS, partial(self._pass_objects, partitions))
        if not self._from_wake_queue:
            return
        flags, now = self._inbox.flags.read(), clock.now()
        deployment = self._invocation.deployment(flags)
        for name, due in due_consumers(self._inbox.work_index.heads(), flags).items():
            last, spec = self._last.get(name), deployment.specs.get(name)
            if due > now or not (last is None or last.due != due or last.again_at <= now):
                continue
            fits = self._invocation.has_time_for(spec.timeout if spec else 0)
            if self._invocation.is_outdated(deployment) or not fits:
                self._wake_by_the_other_queue(name, due)
            elif name not in self._running:
                self._start(name, partial(self._pass_consumer, name, (), due))

    def _wake_by_the_other_queue(self, name: str, due: datetime) -> None:
        """This invocation only finishes its calls. If the other slots do too, no wake-up gets through."""
        now = clock.now()
        if now - due < UNSERVED_AFTER or not self._invocation.can_hop:
            return
        schedule = schedule_of(self._inbox.table, name).read() or Schedule()
        if not schedule.is_leased(now) and not (schedule.wake_at and schedule.wake_at > now - UNSERVED_AFTER):
            self._inbox.queue.send(wake_up(name, (), self._invocation.hops + 1), group=f"consumer#{name}")
            self._last[name] = _LastPass(due, now + LONGEST_DELAY)

    def _waiting_objects(self) -> list[str]:
        now = clock.now()
        waited = HELP_AFTER if self._holds_notices else HELP_FROM_A_WAKE_UP_AFTER
        entries = self._inbox.due_index.list(
            DueCategory.EVENTS, last=stamp(now + NOTICE_GRACE - waited), page=100
        )
        partitions = sorted({entry.key[0] for entry in islice(entries, 100)})
        fresh = [each for each in partitions if self._helped.get(each, now) <= now]
        chosen = sample(fresh, min(len(fresh), 10))  # other invocations may be doing the same
        self._helped |= dict.fromkeys(chosen, now + (HELP_AFTER if self._holds_notices else LOOK_AGAIN_AFTER))
        return chosen
