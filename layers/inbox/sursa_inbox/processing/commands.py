"""Carrying out an operator's commands. Each leaves the lane only in the write that completes it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial, reduce
from itertools import chain

from sursa_inbox import clock
from sursa_inbox.consumers.calls import Catalog
from sursa_inbox.inbox import Inbox
from sursa_inbox.model import replay
from sursa_inbox.model.command import Action, Command
from sursa_inbox.model.keys import object_name
from sursa_inbox.model.lane import Lane
from sursa_inbox.model.spec import Spec
from sursa_inbox.model.stored_event import Outcome, Result, State, StoredEvent, event_sort
from sursa_inbox.processing.object_lanes import ObjectLanes, Step
from sursa_inbox.telemetry import logger


class OutOfTime(Exception):
    """The command stays on its lane, and the next pass goes on with it."""


@dataclass
class Commands:
    inbox: Inbox
    catalog: Catalog
    lanes: ObjectLanes
    partition: str
    until: datetime

    def carry_out(self, consumer: str) -> None:
        for command in self.lanes[consumer].commands:
            if step := self._prepare(consumer, command):
                self.lanes.change(consumer, partial(_complete, step, command))

    def _prepare(self, consumer: str, command: Command) -> Step | None:
        """Do what the command needs of other rows. Returns the lane's step, or None if it has to wait."""
        spec = self.catalog.specs.get(consumer)
        match command.action:
            case Action.RETRY | Action.ACCEPT:
                self.inbox.breakers.close(consumer)
                return lambda lane: lane.retried(
                    command.events[0], clock.now(), accept_absence=command.action is Action.ACCEPT
                )
            case Action.SKIP:
                lane = self.lanes[consumer]
                if any(
                    row.awaits(consumer) and not lane.result_of(row) for row in self._read(command.events)
                ):
                    return lambda lane: lane.with_skip(command.events[0])
            case Action.ERASE:
                return lambda lane: lane.without_messages(*command.events).unblocked(*command.events)
            case Action.REPLAY:
                return self._replay(spec, command) if spec else None
            case Action.RETIRE if spec is None:
                # A module that does not import may be this very consumer.
                return None if self.catalog.broken else self._retire(consumer)
        return lambda lane: lane

    def _replay(self, spec: Spec, command: Command) -> Step:
        name, rerun = spec.name, command.name
        runs: list[StoredEvent] | replay.Refused
        if spec.late == "skip":
            rows = [replace(row, body=None) for row in self.inbox.history.of_object(self.partition)]
            runs = replay.through_newest(
                name, self.lanes.stored, command.events, rows, lambda row: spec.takes(row.type, row.partition)
            )
        else:
            runs = replay.oldest_first(row for row in self._read(command.events) if not row.erased)
        if isinstance(runs, replay.Refused):
            subject = object_name(self.partition)
            logger.warning("replay_refused", consumer=name, object=subject, reason=runs.reason)
            return lambda lane: lane
        if not runs:
            return lambda lane: lane
        start, ids = runs[0].created_at, {row.id for row in runs}
        self.lanes.change(name, lambda lane: lane.with_backlog(start, clock.now()))
        for row in runs:
            if row.reruns.get(name) != rerun and not (
                name in row.results and row.results[name].rerun == rerun
            ):
                self.inbox.events.change(row, lambda found: found.reopened(name, rerun))
                self._check_time()
        # If the lane is parked on a newer event, it parks there again.
        return lambda lane: replace(
            lane, block=None, skipped=tuple(each for each in lane.skipped if each not in ids)
        )

    def _retire(self, consumer: str) -> Step:
        result = Result(Outcome.SKIPPED, clock.now(), note="the consumer was retired")
        entries = chain.from_iterable(
            self.inbox.events.open(self.partition, state) for state in (State.WAIT, State.NEW)
        )
        for row in self._read(entry.order_key.id for entry in entries if consumer in entry.waiting):
            self.inbox.events.change(row, lambda found: found.finished_by(consumer, result))
            self._check_time()
        # A replay that waits for the consumer would keep the lane due for ever.
        pending = [each for each in self.lanes[consumer].commands if each.action is Action.REPLAY]
        return lambda lane: reduce(Lane.carried_out, pending, lane.cleared())

    def _read(self, events: Iterable[str]) -> Iterable[StoredEvent]:
        return self.inbox.history.read((self.partition, event_sort(event)) for event in events)

    def _check_time(self) -> None:
        if clock.now() >= self.until:
            raise OutOfTime


def _complete(step: Step, command: Command, lane: Lane) -> Lane:
    return step(lane).carried_out(command) if command in lane.commands else lane
