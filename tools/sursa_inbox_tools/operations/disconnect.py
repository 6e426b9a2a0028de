"""Removing the endpoint at Sursa. The checkpoint and the stored events stay."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from sursa_inbox.errors import InboxError, SursaRefused
from sursa_inbox.sursa.api import Admin
from sursa_inbox_tools.operations import survey
from sursa_inbox_tools.operations.connect_steps import BLANK
from sursa_inbox_tools.stack_lookup import Stack

# What outlives `sam delete`, and the stack output that names it.
RETAINED = {
    "table": "Table",
    "bucket": "Bucket",
    "signing secret": "SigningSecret",
    "admin key": "AdminKey",
    "reader key": "ReaderKey",
}


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    endpoint_id: str
    admin: Admin | None = field(repr=False)  # None: the operator must delete the endpoint in Sursa


def unfinished_work(stack: Stack) -> str:
    return survey.Survey(stack.inbox).in_words()


def retained_resources(stack: Stack) -> dict[str, str]:
    return {label: stack.outputs[output] for label, output in RETAINED.items()}


def plan(stack: Stack) -> Plan | None:
    """None if the stack is not connected."""
    connection = stack.inbox.setup.connection.read()
    if connection and connection.pending:
        raise InboxError("A `connect` was cut short, and may have left an endpoint. Finish it first.")
    if not (connection and connection.live):
        return None
    stack.check_version()
    return Plan(stack, connection.endpoint_id, stack.access.admin())


def apply(plan: Plan, report: Callable[[str], None]) -> None:
    if plan.admin:
        report("Removing the endpoint")
        try:
            plan.admin.remove(plan.endpoint_id)
        except SursaRefused as refusal:
            if not refusal.not_found:
                raise
    inbox = plan.stack.inbox
    inbox.signing_secret.write(BLANK)  # if it leaked now, it could not be rotated
    inbox.setup.connection.update(lambda found: replace(found, ended=True))
