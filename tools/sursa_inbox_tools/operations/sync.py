"""Giving a mirror the objects that exist already."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from sursa_inbox import wiring
from sursa_inbox.endpoint.access import NO_READER_KEY, NOT_CONNECTED
from sursa_inbox.errors import InboxError
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.endpoint.connection import Connection
from sursa_inbox.model.keys import object_key, object_of
from sursa_inbox.model.lanes.command import Action
from sursa_inbox.model.lanes.job import Job, Task
from sursa_inbox.model.mirrors.copy import fingerprint_of
from sursa_inbox.model.mirrors.differences import mark_of
from sursa_inbox.model.mirrors.mirror_comparison import Basis, MirrorRecord
from sursa_inbox.model.mirrors.reader_view import ReaderView
from sursa_inbox.sursa import replies
from sursa_inbox_tools.operations import jobs
from sursa_inbox_tools.operations.actions import Intent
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
    view: ReaderView | None  # with which a full sync was listed

    @property
    def label(self) -> str:
        return Names(self.stack).label(self.mirror)

    @property
    def intent(self) -> Intent:
        return Intent("sync", self.summary, self.mirror, counts={"objects": len(self.tasks)})

    @property
    def summary(self) -> str:
        if not self.tasks:
            return f"There is no {self.object_type} to sync. {self.label} will get all that the reader key lists later."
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


def mirror_spec(stack: Stack, mirror: str) -> Spec:
    spec = stack.consumer(mirror)
    if not spec.mirrors:
        raise InboxError(
            f"{spec.label} is not a Mirror, and only a Mirror can be given the objects that exist already. Declare "
            'one, as in Mirror("NAME", "card"), and sync that. A Consumer gets events: `replay` gives it the stored '
            "ones, and `reconcile --since 30d --trust-scope` those of Sursa's last 30 days."
        )
    return spec


def plan(
    stack: Stack, mirror: str, ids: Sequence[str], rate: float, report: Callable[[str], None]
) -> Plan | NothingToDo:
    """Without `ids`: every object that Sursa lists, and every one that the mirror has had."""
    stack.check_version()
    spec, view = mirror_spec(stack, mirror), None
    object_type = spec.mirrors or ""
    marks: dict[str, str | None] = {object_key(object_type, each): None for each in ids}
    if not ids:
        if (connection := stack.inbox.setup.connection.read()) is None:
            raise InboxError(NOT_CONNECTED)
        view = wiring.mirror_keeper(stack.inbox).present_view(connection)
        for object_id, mark in _listed(stack, connection, Basis(view.changes, object_type, spec.fields)):
            marks[object_key(object_type, object_id)] = mark
            report(f"Listing: {count(len(marks), object_type)}")
    listed = len(marks)
    if not ids:
        marks = dict.fromkeys(stack.inbox.lanes.mirrored(spec.name)) | marks
    tasks = tuple(
        Task(partition, mark=marks[partition]) for partition in sorted(marks) if object_of(partition)
    )
    too_long = len(marks) - len(tasks)
    if ids and not tasks:
        return NothingToDo(f"There is no {object_type} to sync. {_left_out(too_long, object_type)}")
    return Plan(stack, spec.name, object_type, tasks, rate, tuple(ids), len(marks) - listed, too_long, view)


def apply(plan: Plan) -> Job | None:
    """A full sync is also the operator's consent that comparisons add what this reader key lists."""
    inbox = plan.stack.inbox
    job = jobs.start(plan.stack, Action.SYNC, plan.mirror, plan.tasks, plan.rate) if plan.tasks else None
    if plan.view:
        view = wiring.mirror_keeper(inbox).note_view()
        if (view.key, view.access_changes) == (plan.view.key, plan.view.access_changes):
            consent = inbox.mirrors.consent_for(
                mirror_spec(plan.stack, plan.mirror), view, job.id if job else None
            )
            inbox.mirrors.record(plan.mirror).change(
                lambda found: replace(found or MirrorRecord(), consent=consent)
            )
    return job


def _left_out(objects: int, object_type: str) -> str:
    return f"Left out, because of an id over 200 characters: {count(objects, object_type)}."


def _listed(stack: Stack, connection: Connection, basis: Basis) -> Iterator[tuple[str, str]]:
    """Each id with its item's mark, which spares the next comparison a read."""
    if (reader := stack.access.reader(connection)) is None:
        raise InboxError(NO_READER_KEY)
    for fields in reader.list(basis.object_type):
        if not connection.current_scope.excludes(basis.object_type, replies.location(fields)):
            yield replies.object_id(fields), mark_of(fingerprint_of(fields), basis)
