"""Removing the endpoint at Sursa. The checkpoint and the stored events stay."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from sursa_inbox.endpoint.rotate import fence_rotations
from sursa_inbox.errors import InboxError, SursaRefused
from sursa_inbox.sursa.api import Admin
from sursa_inbox_tools.operations import organization, survey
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
    org_id: str | None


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
    admin, org_id = stack.access.admin(), organization.of_stack(stack.inbox, connection)
    if admin:  # to another organization's key, the endpoint looks deleted
        organization.check_not_another(org_id, organization.of_key(admin))
    return Plan(stack, connection.endpoint_id, admin, org_id)


def apply(plan: Plan, report: Callable[[str], None]) -> None:
    inbox = plan.stack.inbox
    fence_rotations(inbox.setup, endpoint_ends=False)
    if plan.admin:
        report("Removing the endpoint")
        try:
            plan.admin.remove(plan.endpoint_id)
        except SursaRefused as refusal:
            if not refusal.not_found:
                raise
    fence_rotations(inbox.setup, endpoint_ends=True)
    inbox.signing_secret.write(BLANK)  # if it leaked now, it could not be rotated
    inbox.setup.connection.update(lambda found: replace(found, ended=True, org_id=plan.org_id))
