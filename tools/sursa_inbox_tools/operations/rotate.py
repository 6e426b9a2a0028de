"""Replacing the signing secret."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from uuid import uuid4

from sursa_inbox import clock, wiring
from sursa_inbox.aws.machines import Execution
from sursa_inbox.endpoint import rotate as use_case
from sursa_inbox.endpoint.access import NOT_CONNECTED
from sursa_inbox.errors import InboxError
from sursa_inbox_tools.stack_lookup import Stack

LONGEST_OVERLAP_HOURS = 168
TIMEOUT = timedelta(minutes=3)


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    endpoint_id: str
    overlap_hours: int
    overlap_dropped: bool  # an unfinished rotation without overlap overrides what was asked for
    admin_key_in_aws: bool
    in_memory_only: bool  # `dev`, against a real Sursa


def plan(stack: Stack, overlap_hours: int | None = None) -> Plan:
    stack.check_version()
    hours = use_case.DEFAULT_OVERLAP_HOURS if overlap_hours is None else overlap_hours
    rotation, connection = stack.inbox.setup.rotation.read(), stack.inbox.setup.connection.read()
    if not (connection and connection.live):
        raise InboxError(NOT_CONNECTED)
    dropped = bool(rotation and rotation.after_a_leak and hours)
    return Plan(
        stack,
        connection.endpoint_id,
        overlap_hours=0 if dropped else hours,
        overlap_dropped=dropped,
        admin_key_in_aws=connection.admin_key_in_aws,
        in_memory_only=bool(stack.local_aws) and not stack.simulated,
    )


def apply(plan: Plan, report: Callable[[str], None]) -> None:
    """Returns once the new secret is stored. The state machine removes the old one later."""
    stack, hours = plan.stack, plan.overlap_hours
    name, request = f"command-{uuid4().hex}", {"overlap_hours": hours}
    if not plan.admin_key_in_aws:
        request = asdict(wiring.rotator(stack.inbox, stack.access).rotate(name, hours))
    if stack.local_aws:
        stack.invoke("Rotation", {"execution": name, "request": request})
    else:
        _wait(stack, name, Execution(stack.clients, stack.outputs["Rotation"], name, request), report)


def _wait(stack: Stack, name: str, execution: Execution, report: Callable[[str], None]) -> None:
    deadline = clock.now() + TIMEOUT
    while not ((state := stack.inbox.setup.rotation.read()) and state.last and state.last.execution == name):
        if failure := execution.failure():
            raise InboxError(f"The rotation failed. {failure}")
        if clock.now() > deadline:
            raise InboxError(
                "The new secret is not stored yet. The state machine keeps trying for about 45 minutes, and "
                f"rings an alarm if it fails. For the cause: sursa-inbox doctor{stack.flags}"
            )
        report("Waiting for the state machine")
        clock.sleep(0.5)
