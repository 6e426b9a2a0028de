"""`sync --changed`: comparing a mirror with Sursa now, from this machine."""

from collections.abc import Callable
from dataclasses import dataclass, field

from sursa_inbox import clock, wiring
from sursa_inbox.endpoint.access import NOT_CONNECTED
from sursa_inbox.errors import InboxError, SursaError
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.lanes.command import Action, new_id
from sursa_inbox.model.lanes.job import Job, Task
from sursa_inbox.model.mirrors.mirror_comparison import Difference, Method, MirrorComparison, MirrorRecord
from sursa_inbox_tools.operations.actions import Intent, note_work
from sursa_inbox_tools.operations.mirrors import METHODS
from sursa_inbox_tools.operations.sync import mirror_spec
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count

KINDS = {Difference.NEW: "new", Difference.CHANGED: "that may differ", Difference.UNLISTED: "not listed"}


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    spec: Spec
    comparison: MirrorComparison
    tasks: list[Task] = field(repr=False)
    rate: float

    @property
    def intent(self) -> Intent:
        return Intent("sync", self.summary, self.spec.name, counts={"objects": len(self.tasks)})

    @property
    def summary(self) -> str:
        done, label = self.comparison, self.spec.label
        listed = (
            f"Sursa lists {count(done.listed, done.basis.object_type)}. "
            if done.method is Method.LIST
            else ""
        )
        if not self.tasks:
            return f"{listed}There is nothing for {label} to read again."
        kinds = ", ".join(
            f"{done.found[kind]:,} {name}" for kind, name in KINDS.items() if kind in done.found
        )
        return (
            f"{listed}Read {count(done.reads, done.basis.object_type)} again{f' ({kinds})' if listed else ''}, "
            f"{self.rate:g} a second, and call {label} for those that differ."
        )

    @property
    def warnings(self) -> list[str]:
        done = self.comparison
        lacking = done.found.get(Difference.NO_CONSENT)
        left_out = lacking and (
            f"Left out: {count(lacking, done.basis.object_type)} that {self.spec.label} does not hold. Only a full "
            f"sync with this reader key lets a comparison add any: sursa-inbox sync {self.spec.label}{self.stack.flags}"
        )
        number = done.found.get(Difference.WAITING)
        waiting = number and f"Still waiting or parked: {count(number, done.basis.object_type)}. See `lanes`."
        return [text for text in (METHODS.get(done.method), left_out, waiting) if isinstance(text, str)]


def plan(stack: Stack, mirror: str, rate: float, report: Callable[[str], None]) -> Plan:
    stack.check_version()
    spec, keeper = mirror_spec(stack, mirror), wiring.mirror_keeper(stack.inbox)
    if (connection := stack.inbox.setup.connection.read()) is None:
        raise InboxError(NOT_CONNECTED)
    view, record = keeper.present_view(connection), stack.inbox.mirrors.record(spec.name).read()
    comparison = MirrorComparison(
        new_id(Action.SYNC), keeper.basis(spec, record or MirrorRecord(), view), clock.now()
    )
    tasks: list[Task] = []
    with keeper.comparer(spec.name, view) as comparer:
        while comparison.stage != "done":
            try:
                step = comparer.step(comparison, clock.now())
            except SursaError as error:
                raise InboxError(
                    f"Sursa's list could not be read to its end, so nothing was changed. {error}"
                ) from None
            comparison = step.reached
            tasks += step.tasks
            report(f"Compared {count(comparison.listed, comparison.basis.object_type)}")
    return Plan(stack, spec, comparison, tasks, rate)


def apply(plan: Plan) -> Job | None:
    """None if there is nothing to read."""
    keeper = wiring.mirror_keeper(plan.stack.inbox)
    keeper.note_view()
    if job := keeper.finish(plan.spec.name, plan.comparison, plan.tasks, plan.rate):
        note_work(job.id)
    return job
