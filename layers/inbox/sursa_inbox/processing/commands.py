"""Carrying out an operator's commands on a lane. Each leaves the lane only in the write that completes it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from uuid import uuid4

from sursa_inbox import clock
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.order import oldest_first
from sursa_inbox.model.events.stored_event import (
    CORRECTION,
    ERASED,
    RETIRED,
    SKIPPED,
    Outcome,
    Result,
    State,
    StoredEvent,
    event_sort,
    split_run_id,
)
from sursa_inbox.model.keys import object_name
from sursa_inbox.model.lanes import replay
from sursa_inbox.model.lanes.claim import LEASE
from sursa_inbox.model.lanes.command import Action, Command
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.lanes.timers import Timer, Timers, waiting_timers
from sursa_inbox.processing.invocation import Consumers, Invocation
from sursa_inbox.processing.step_log import without_steps
from sursa_inbox.processing.timers import LaneTimers
from sursa_inbox.storage.steps import USED_BY
from sursa_inbox.telemetry import logger


@dataclass
class Commands:
    invocation: Invocation
    consumers: Consumers
    lane: Lane

    def carry_out(self) -> Lane:
        """A command that has to wait, for its consumer or for the next invocation, stays on the lane."""
        for command in self.lane.commands:
            if command in self.lane.commands and self._prepare(command):
                self.lane = self.invocation.inbox.lanes.change(self.lane, partial(_completed, command))
        self._correct_tie()
        return self.lane

    def _reopen(self, events: list[StoredEvent], rerun: str) -> bool:
        """Make them wait for the lane again. False if time ran out."""
        inbox, name = self.invocation.inbox, self.lane.consumer
        start = min(event.created_at for event in events)
        self.lane = inbox.lanes.change(
            self.lane, lambda lane: lane.with_backlog(start, clock.now(), len(events))
        )
        for event in reversed(events):  # the newest first, so that it cannot expire while the others run
            inbox.events.change(event, lambda found: self.lane.settled(found).reopened(name, rerun))
            if not self.invocation.has_time_for():
                return False
        return True

    @property
    def _spec(self) -> Spec | None:
        return self.consumers.deployment.specs.get(self.lane.consumer)

    def _prepare(self, command: Command) -> bool:
        """Do what the command needs of other rows. False if it cannot be completed now."""
        inbox, name = self.invocation.inbox, self.lane.consumer
        match command.action:
            case Action.RETRY | Action.ACCEPT if not command.is_of_a_job:  # a job does this once
                inbox.consumer_states.reset(name)
                self.invocation.read_flags()
            case Action.SKIP:
                self._skip(command.events[0])
            case Action.ERASE:
                self._end_timers(
                    (each for each in self.lane.timers.listed if each.event.id in command.events), ERASED
                )
                if name in self.consumers.flags.members(USED_BY):
                    inbox.steps.remove_events(self.lane.partition, command.events)
            case Action.REPLAY:
                return self._spec is not None and self._replay(self._spec, command)
            case Action.RETIRE if self._spec is None:
                # A module that does not import may declare this very consumer.
                return not self.consumers.deployment.unknown and self._retire()
        return True

    def _skip(self, run: str) -> None:
        """An event with its timers, or one timer."""
        name, only = self.lane.consumer, split_run_id(run)[1]
        for row in self._read([run]):
            if not only and row.awaits(name) and not self.lane.result_of(row):
                self.lane = self.invocation.inbox.lanes.change(self.lane, lambda lane: lane.with_skip(run))
            self._end_timers(
                (each for each in waiting_timers(row, name) if only in (None, each.name)), SKIPPED
            )

    def _end_timers(self, timers: Iterable[Timer], note: str) -> None:
        ending = LaneTimers(self.invocation, self.consumers, self.lane)
        ending.end(dict.fromkeys(timers, Result(Outcome.SKIPPED, clock.now(), note=note)))
        self.lane = ending.lane

    def _replay(self, spec: Spec, command: Command) -> bool:
        inbox, partition = self.invocation.inbox, self.lane.partition
        runs: list[StoredEvent] | replay.Refused
        if spec.timers:
            timers = LaneTimers(self.invocation, self.consumers, self.lane)
            for row in replay.setting_timers(spec, command.events, self._rows_of(spec, command)):
                timers.replay(row)
            self.lane = timers.lane
        if spec.late == "skip":
            lanes = inbox.lanes.of(partition)  # first, or an event that has only just run would seem expired
            rows = [replace(row, body=None) for row in inbox.history.of_object(partition)]
            runs = replay.through_newest(
                spec.name, lanes, command.events, rows, lambda row: spec.takes(row.type, partition)
            )
        else:
            runs = oldest_first(
                row
                for row in self._read(command.events)
                if replay.is_event(row) and not row.erased and spec.takes(row.type, partition)
            )
        if isinstance(runs, replay.Refused):
            log_refusal(self.lane, runs.reason)
            return True
        if not runs:
            return True
        had_live_work = self.lane.backlog is not None and not self.lane.is_bulk
        if not self._reopen(runs, command.name):
            return False
        ids = {row.id for row in runs}

        def replaying(lane: Lane) -> Lane:
            skipped = tuple(each for each in lane.skipped if each not in ids)
            # If the lane was parked on a newer event, it parks there again.
            return replace(lane, block=None, skipped=skipped).amended(
                bulk=command.is_of_a_job and not had_live_work
            )

        self.lane = inbox.lanes.change(self.lane, replaying)
        return True

    def _rows_of(self, spec: Spec, command: Command) -> Iterable[StoredEvent]:
        history = self.invocation.inbox.history
        rows = history.of_object(self.lane.partition) if spec.late == "skip" else self._read(command.events)
        return (replace(row, body=None) for row in rows)

    def _retire(self) -> bool:
        if self.lane.timers:
            self._end_timers(LaneTimers(self.invocation, self.consumers, self.lane).waiting(), RETIRED)
        # If the consumer is deployed again before this ends, its lane must not stay parked on a closed event.
        inbox, blocked = self.invocation.inbox, self.lane
        opened = replace(blocked.without_messages(*blocked.attempts), block=None)
        read = self.lane = inbox.lanes.change(blocked, lambda found: opened if found == blocked else found)
        if read != opened:
            return False
        result = Result(Outcome.SKIPPED, clock.now(), note=RETIRED)
        entries = chain.from_iterable(
            inbox.events.open(read.partition, state) for state in (State.NEW, State.WAIT)
        )
        for row in self._read(entry.order_key.id for entry in entries if read.consumer in entry.waiting):
            ended = without_steps(inbox, self.consumers.flags, read, row.id, read.result_of(row) or result)
            inbox.events.change(row, partial(StoredEvent.finished_by, consumer=read.consumer, result=ended))
            if not self.invocation.has_time_for():
                return False
        # A replay that waits for the consumer would keep the lane due for ever.
        replays = [each for each in read.commands if each.action is Action.REPLAY]
        retired = reduce(Lane.carried_out, replays, replace(read, timers=Timers()).cleared())
        self.lane = inbox.lanes.change(read, lambda found: retired if found == read else found)
        return self.lane.backlog is None

    def _correct_tie(self) -> None:
        """If a tie ended on the wrong event, make the true newest wait for the lane again."""
        if (newest := self.lane.correction()) is None:
            return
        event = self.invocation.inbox.events.get((self.lane.partition, event_sort(newest)))
        if event and self._spec and self._spec.late == "skip":
            self.lane = run_again(self.invocation.inbox, self.lane, event, CORRECTION + uuid4().hex[:8])
        else:
            self.lane = self.invocation.inbox.lanes.change(self.lane, lambda lane: lane.passed(newest))

    def _read(self, events: Iterable[str]) -> Iterable[StoredEvent]:
        return self.invocation.inbox.history.read(
            (self.lane.partition, event_sort(event)) for event in events
        )


def run_again(inbox: Inbox, read: Lane, event: StoredEvent, rerun: str) -> Lane:
    """Make an event wait again, unless the lane has changed. No command keeps others off, so a lease does."""
    owner, now = uuid4().hex[:12], clock.now()

    def leased(found: Lane) -> Lane:
        is_as_read = found.has_only_grown_since(read) and not found.is_leased(now)
        return found.with_backlog(event.created_at, now).leased(owner, now + LEASE) if is_as_read else found

    if (lane := inbox.lanes.change(read, leased)).lease_owner != owner:
        return lane
    inbox.events.change(event, lambda found: found.reopened(read.consumer, rerun))
    return inbox.lanes.change(lane, lambda found: found.released() if found.lease_owner == owner else found)


def log_refusal(lane: Lane, reason: str) -> None:
    logger.warning(
        "replay_refused", consumer=lane.consumer, object=object_name(lane.partition), reason=reason
    )


def _completed(command: Command, lane: Lane) -> Lane:
    if command not in lane.commands:
        return lane
    match command.action:
        case Action.RETRY | Action.ACCEPT:
            lane = lane.retried(
                command.events[0], clock.now(), accept_absence=command.action is Action.ACCEPT
            )
            lane = lane.amended(bulk=command.is_of_a_job)
        case Action.ERASE:
            lane = lane.without_messages(*command.events).unblocked(*command.events)
    return lane.carried_out(command)
