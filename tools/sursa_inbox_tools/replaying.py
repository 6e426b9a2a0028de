"""Planning a replay."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from sursa_inbox.consumers.calls import Spec
from sursa_inbox.inbox import Inbox
from sursa_inbox.model import replay
from sursa_inbox.model.job import Task
from sursa_inbox.model.keys import object_name
from sursa_inbox.model.stored_event import StoredEvent
from sursa_inbox_tools.wording import count

EVENTS_PER_TASK = 200  # a command is kept on its lane, which must stay small


@dataclass
class Plan:
    tasks: list[Task] = field(default_factory=list)
    chosen: int = 0
    refusals: list[str] = field(default_factory=list)

    @property
    def events(self) -> int:
        return sum(task.weight for task in self.tasks)

    @property
    def objects(self) -> int:
        return len({task.partition for task in self.tasks})


def plan_replay(
    inbox: Inbox, spec: Spec, records: Iterable[StoredEvent], show: Callable[[str], None]
) -> Plan:
    by_object: defaultdict[str, list[StoredEvent]] = defaultdict(list)
    for number, record in enumerate(records, 1):
        if spec.takes(record.type, record.partition) and not replay.why_not_replayable(record, spec.name):
            by_object[record.partition].append(replace(record, body=None, results={}))
        show(f"Choosing: looked at {count(number, 'event')}")

    plan = Plan()
    for number, partition in enumerate(sorted(by_object), 1):
        chosen = [record.id for record in replay.oldest_first(by_object[partition])]
        if spec.late == "skip":
            show(f"Checking object {number:,} of {len(by_object):,}")
            _through_newest(plan, inbox, spec, partition, chosen)
        else:
            portions = (
                chosen[start : start + EVENTS_PER_TASK] for start in range(0, len(chosen), EVENTS_PER_TASK)
            )
            plan.tasks += [Task(partition, tuple(portion), len(portion)) for portion in portions]
            plan.chosen += len(chosen)
    return plan


def _through_newest(plan: Plan, inbox: Inbox, spec: Spec, partition: str, chosen: list[str]) -> None:
    """The processor works this out again when the task starts, since newer events may have come by then."""
    lanes = inbox.lanes.of(partition)
    skipped = lanes[spec.name].skipped if spec.name in lanes else ()
    named = tuple(dict.fromkeys([chosen[0], *(each for each in chosen if each in skipped)]))
    rows = [replace(row, body=None) for row in inbox.history.of_object(partition)]
    runs = replay.through_newest(
        spec.name, lanes, named, rows, lambda row: spec.takes(row.type, row.partition)
    )
    if isinstance(runs, replay.Refused):
        plan.refusals.append(f"{object_name(partition)}: {runs.reason}.")
    elif runs:
        plan.tasks.append(Task(partition, named, len(runs)))
        plan.chosen += len(chosen)
