"""Giving a mirror the objects that exist already."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from sursa_inbox.endpoint.access import NO_READER_KEY, NOT_CONNECTED
from sursa_inbox.errors import InboxError
from sursa_inbox.model.command import Action
from sursa_inbox.model.job import Job, Task
from sursa_inbox.model.keys import object_key, object_of
from sursa_inbox.sursa import replies
from sursa_inbox_tools.operations import jobs
from sursa_inbox_tools.operations.names import Names
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count

SHOWN_IDS = 3


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    mirror: str
    object_type: str
    tasks: tuple[Task, ...]
    rate: float
    given_ids: tuple[str, ...]
    no_longer_listed: int  # objects that the mirror has had, and Sursa does not list
    too_long: int  # objects that are left out for the length of their id

    @property
    def label(self) -> str:
        return Names(self.stack).label(self.mirror)

    @property
    def summary(self) -> str:
        objects = count(len(self.tasks), self.object_type)
        if self.given_ids:
            more = ", ..." if len(self.given_ids) > SHOWN_IDS else ""
            objects += f" ({', '.join(self.given_ids[:SHOWN_IDS])}{more})"
        elif self.no_longer_listed:
            objects += f" ({self.no_longer_listed:,} that Sursa no longer lists)"
        return f"Sync {objects} into {self.label}, {self.rate:g} a second."

    @property
    def warning(self) -> str | None:
        return _left_out(self.too_long, self.object_type) if self.too_long else None


def mirrored_type(stack: Stack, mirror: str) -> str:
    spec = stack.consumer(mirror)
    if not spec.mirrors:
        raise InboxError(f"{spec.label} is not a Mirror. To give a consumer its history, use `replay`.")
    return spec.mirrors


def plan(
    stack: Stack, mirror: str, ids: Sequence[str], rate: float, report: Callable[[str], None]
) -> Plan | NothingToDo:
    """Without `ids`: every object that Sursa lists, and every one that the mirror has had."""
    stack.check_version()
    name, object_type = stack.consumer(mirror).name, mirrored_type(stack, mirror)
    partitions: set[str] = set()
    for object_id in ids or _listed(stack, object_type):
        partitions.add(object_key(object_type, object_id))
        report(f"Listing: {count(len(partitions), object_type)}")
    listed = len(partitions)
    if not ids:
        partitions.update(stack.inbox.lanes.mirrored(name))
    tasks = tuple(Task(partition) for partition in sorted(partitions) if object_of(partition))
    too_long = len(partitions) - len(tasks)
    if not tasks:
        reason = f" {_left_out(too_long, object_type)}" if too_long else ""
        return NothingToDo(f"There is no {object_type} to sync.{reason}")
    return Plan(stack, name, object_type, tasks, rate, tuple(ids), len(partitions) - listed, too_long)


def apply(plan: Plan) -> Job:
    return jobs.start(plan.stack, Action.SYNC, plan.mirror, plan.tasks, plan.rate)


def _left_out(objects: int, object_type: str) -> str:
    return f"Left out, because of an id over 200 characters: {count(objects, object_type)}."


def _listed(stack: Stack, object_type: str) -> Iterator[str]:
    if (connection := stack.inbox.setup.connection.read()) is None:
        raise InboxError(NOT_CONNECTED)
    if (reader := stack.access.reader(connection)) is None:
        raise InboxError(NO_READER_KEY)
    for fields in reader.list(object_type):
        if not connection.scope.excludes(object_type, replies.location(fields)):
            yield replies.object_id(fields)
