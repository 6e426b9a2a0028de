"""Turning the chosen events of a replay into tasks, with a few calls to AWS for each hundred objects."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from sursa_inbox import clock
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.order import oldest_first
from sursa_inbox.model.events.stored_event import StoredEvent
from sursa_inbox.model.lanes import replay as rules
from sursa_inbox.model.lanes.job import Task
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.storage.table import Key
from sursa_inbox_tools.operations.selection import read_events
from sursa_inbox_tools.operations.spool import Spool
from sursa_inbox_tools.overlap import batches, overlapped
from sursa_inbox_tools.stack_lookup import Stack

EVENTS_PER_TASK = 200  # a command is kept on its lane, which must stay small
FEW_OBJECTS = 100  # up to this, each is read by itself
# With more stored events than this for each chosen object, each is read by itself too.
LISTED_PER_OBJECT = 100


@dataclass(frozen=True)
class Verdict:
    partition: str
    chosen: int
    tasks: list[Task] | rules.Refused
    older: rules.Refused | None = None  # why the tasks have only the newer of the chosen events


def verdicts(stack: Stack, spec: Spec, spool: Spool, report: Callable[[str], None]) -> Iterator[Verdict]:
    """One for each object in the spool."""
    if spec.late == "deliver":
        return (_as_chosen(partition, spool.events(partition)[1]) for partition in spool.partitions())
    objects = spool.count_partitions()
    if objects > FEW_OBJECTS and _add_other_events(stack, spool, objects * LISTED_PER_OBJECT, report):
        return _from_spool(stack, spec, spool)
    chosen = (spool.events(partition)[1] for partition in spool.partitions())
    return overlapped(partial(_from_table, stack, spec), chosen)


def _as_chosen(partition: str, chosen: list[StoredEvent]) -> Verdict:
    groups = batches((event.id for event in oldest_first(chosen)), EVENTS_PER_TASK)
    return Verdict(partition, len(chosen), [Task(partition, tuple(ids), len(ids)) for ids in groups])


def _add_other_events(stack: Stack, spool: Spool, most: int, report: Callable[[str], None]) -> bool:
    """Complete the spool's objects from the index by time. False if that has more than `most` entries."""
    arrivals = stack.inbox.history.received()

    def lacking() -> Iterator[Key]:
        for number, arrival in enumerate(islice(arrivals, most), 1):
            report(f"Looking for the objects' other events: {number:,}")
            if spool.lacks(arrival.key):
                yield arrival.key

    for events in overlapped(partial(read_events, stack.inbox), batches(lacking()), width=8):
        for event in events:
            spool.add(event, chosen=False)
    return next(arrivals, None) is None


def _from_spool(stack: Stack, spec: Spec, spool: Spool) -> Iterator[Verdict]:
    def with_lanes(partitions: list[str]) -> dict[str, dict[str, Lane]]:
        return {
            lane.partition: {spec.name: lane} for lane in stack.inbox.lanes.of_consumer(spec.name, partitions)
        }

    # Other consumers' lanes only tell of a newer event that has expired, which takes an object this old.
    long_ago = clock.now() - stack.inbox.retention
    for batch in overlapped(with_lanes, batches(spool.partitions()), width=8):
        doubted = []
        for partition, lanes in batch.items():
            rows, chosen = spool.events(partition)
            verdict = _through_newest(spec, rows, chosen, lanes)
            # The index lags, so an event that seems gone may only just have come.
            is_refused = verdict.older or isinstance(verdict.tasks, rules.Refused)
            if is_refused or max(row.created_at for row in chosen) <= long_ago:
                doubted.append(chosen)
            else:
                yield verdict
        yield from overlapped(partial(_from_table, stack, spec), doubted)


def _from_table(stack: Stack, spec: Spec, chosen: list[StoredEvent]) -> Verdict:
    partition = chosen[0].partition
    lanes = stack.inbox.lanes.of(partition)
    rows = [replace(row, body=None) for row in stack.inbox.history.of_object(partition)]
    return _through_newest(spec, rows, chosen, lanes)


def _through_newest(
    spec: Spec, rows: list[StoredEvent], chosen: list[StoredEvent], lanes: Mapping[str, Lane]
) -> Verdict:
    """The processor works this out again when the task starts, since newer events may have come by then."""
    partition, ids = chosen[0].partition, [event.id for event in oldest_first(chosen)]
    skipped = lanes[spec.name].skipped if spec.name in lanes else ()
    named = tuple(dict.fromkeys([ids[0], *(each for each in ids if each in skipped)]))
    runs = rules.through_newest(
        spec.name, lanes, named, rows, lambda row: spec.takes(row.type, row.partition)
    )
    if isinstance(runs, rules.Refused):
        # Events that are newer than all that has run take nothing back in time.
        position = lanes[spec.name].position if spec.name in lanes else None
        newer = [event for event in chosen if position and event.created_at > position.at]
        if 0 < len(newer) < len(chosen):
            return replace(_through_newest(spec, rows, newer, lanes), older=runs)
        return Verdict(partition, len(ids), runs)
    events = len({row.id for row in runs} | {row.id for row in chosen if spec.timers_for(row.type)})
    return Verdict(partition, len(ids), [Task(partition, named, events)] if events else [])
