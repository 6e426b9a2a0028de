"""Waiting until the work that a job has handed over has run, or stands still."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta

from sursa_inbox import clock
from sursa_inbox.model.events.stored_event import event_sort
from sursa_inbox.model.lanes.attempts import BlockReason
from sursa_inbox.model.lanes.command import Action
from sursa_inbox.model.lanes.job import Job
from sursa_inbox.model.lanes.lane import Finished, Lane
from sursa_inbox.storage.lanes import PREFIX
from sursa_inbox_tools.operations.jobs import LONGEST_POLL, SHORTEST_POLL
from sursa_inbox_tools.operations.waiting import Waits
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count

PORTION = 100
PATIENCE = timedelta(minutes=2)  # longer than a sweep takes to make up for a lost wake-up
SOON = timedelta(minutes=1)  # a retry that is due within this is waited for


@dataclass(frozen=True)
class Ending:
    """In objects."""

    ran: int
    blocked: Counter[BlockReason]
    waiting: int
    why: str | None  # why those wait


class JobWork:
    """The objects of a job whose tasks have all been started."""

    def __init__(self, stack: Stack, job: Job) -> None:
        self._inbox, self._job, self._waits = stack.inbox, job, Waits.of(stack)
        self._spec = stack.consumer(job.consumer)
        self._handed_over_at = self._moved_at = clock.now()
        tasks = self._inbox.jobs.remaining(replace(job, started=0))
        self._open = {task.partition: number for number, task in tasks}  # each object's last task
        self._total = len(self._open)
        self._lanes: dict[str, Lane] = {}
        self._results: dict[str, tuple[Finished, ...]] = {}

    def was_cancelled(self) -> bool:
        """A job's row is gone either way, but only one that was not cancelled has started its last task."""
        partition = max(self._open, key=self._open.__getitem__)
        if self._job.action is Action.SYNC:
            return self._inbox.events.get(self._sync_request(partition)) is None
        lane = self._inbox.lanes.get(partition, self._job.consumer)
        commands = (*lane.applied, *(command.id for command in lane.commands))
        return f"{self._job.id}/{self._job.total}" not in commands

    def wait(self, report: Callable[[str], None]) -> Ending:
        delay = SHORTEST_POLL
        while True:
            self._read(everything=False)
            if not self._is_worth_waiting():
                self._read(everything=True)
                if not self._is_worth_waiting():
                    return self._ending()
            report(f"Ran {self._total - len(self._open):,} of {count(self._total, 'object')}")
            clock.sleep(delay.total_seconds())
            delay = min(delay * 1.5, LONGEST_POLL)

    def _read(self, *, everything: bool) -> None:
        """Objects run in about the order of their tasks, so a poll ends at the first portion that is under way."""
        partitions = list(self._open)
        if not everything:
            partitions = [each for each in partitions if not self._is_blocked(each)]
        for start in range(0, len(partitions), PORTION):
            portion = partitions[start : start + PORTION]
            self._read_portion(portion)
            if not everything and any(each in self._open and not self._is_blocked(each) for each in portion):
                return

    def _read_portion(self, partitions: list[str]) -> None:
        name, is_sync = self._job.consumer, self._job.action is Action.SYNC
        requests = self._inbox.history.read(map(self._sync_request, partitions)) if is_sync else ()
        unsynced = {request.partition for request in requests if name in request.waiting}
        keys = [(partition, PREFIX + name) for partition in partitions]
        self._lanes |= {lane.partition: lane for lane in self._inbox.lanes.get_many(keys)}
        for partition in partitions:
            lane = self._lanes.setdefault(partition, Lane(partition, name))
            has_run = partition not in unsynced if is_sync else self._has_drained(lane)
            if has_run or self._results.get(partition, lane.finished) != lane.finished:
                self._moved_at = clock.now()
            self._results[partition] = lane.finished
            if has_run:
                del self._open[partition], self._lanes[partition], self._results[partition]

    def _has_drained(self, lane: Lane) -> bool:
        """Events that have happened since are not the job's, and may never stop coming."""
        return not lane.commands and (lane.backlog is None or lane.backlog.start > self._handed_over_at)

    def _is_blocked(self, partition: str) -> bool:
        lane = self._lanes.get(partition)
        if lane is None or lane.block is None or lane.commands or lane.is_leased(clock.now()):
            return False
        return lane.block.until is None or lane.block.until > clock.now() + SOON

    def _is_worth_waiting(self) -> bool:
        spec, state = self._spec, self._waits.state(self._job.consumer)
        if state.paused or state.breaker_open or all(map(self._is_blocked, self._open)):
            return False
        one_call = timedelta(seconds=spec.timeout + (spec.interval or 0))
        filling = min(timedelta(seconds=spec.batch_wait), PATIENCE)
        return clock.now() < self._moved_at + PATIENCE + one_call + filling

    def _ending(self) -> Ending:
        lanes = self._lanes.values()
        blocked = Counter(lane.block.reason for lane in lanes if lane.block and not lane.commands)
        waiting = [lane for lane in lanes if lane.commands or not lane.block]
        why = self._waits.why(waiting[0]) if waiting else None
        return Ending(self._total - len(self._open), blocked, len(waiting), why)

    def _sync_request(self, partition: str) -> tuple[str, str]:
        return partition, event_sort(f"{self._job.id}-{self._open[partition]}")
