"""Removing the endpoint at Sursa. The checkpoint and the stored events stay."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from sursa_inbox import clock
from sursa_inbox.aws.access import holders
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.aws.secrets import BLANK
from sursa_inbox.endpoint import health
from sursa_inbox.endpoint.rotate import fence_rotations
from sursa_inbox.errors import InboxError
from sursa_inbox.model.recovery.coverage import BlindReason
from sursa_inbox.recovery.requests import Request
from sursa_inbox.sursa.api import Admin
from sursa_inbox_tools.operations import organization, reconcile, registration, survey
from sursa_inbox_tools.stack_lookup import Stack

# What outlives `sam delete`, and the stack output that names it.
RETAINED = {
    "table": "Table",
    "bucket": "Bucket",
    "signing secret": "SigningSecret",
    "admin key": "AdminKey",
    "reader key": "ReaderKey",
}
POLICIES = ("ViewerPolicy", "OperatorPolicy", "SetupPolicy")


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


def detach_commands(stack: Stack) -> list[str] | None:
    """For the AWS CLI. None if IAM does not say."""
    policies = [] if stack.local_aws else [stack.outputs[name] for name in POLICIES if name in stack.outputs]
    try:
        return [
            shlex.join(
                ["aws", "iam", f"detach-{kind}-policy", f"--{kind}-name", name, "--policy-arn", policy]
            )
            for policy in policies
            for kind, name in holders(stack.clients, policy)
        ]
    except AWS_ERRORS:
        return None


def plan(stack: Stack) -> Plan | None:
    """None if the stack is not connected."""
    connection = stack.inbox.setup.connection.read()
    if connection and connection.pending:
        raise InboxError("A `connect` was cut short, and may have left an endpoint. Finish it first.")
    if connection and connection.move:
        raise InboxError(
            "A move to another address was cut short, so Sursa may have two endpoints. Run `sursa-inbox connect` first."
        )
    if not (connection and connection.live):
        return None
    stack.check_version()
    admin, org_id = stack.access.admin(), organization.of_stack(stack.inbox, connection)
    if admin:  # to another organization's key, the endpoint looks deleted
        organization.check_not_another(org_id, organization.of_key(admin))
    return Plan(stack, connection.endpoint_id, admin, org_id)


def apply(plan: Plan, report: Callable[[str], None]) -> reconcile.Result | None:
    """Returns what was recovered first. None if there is no admin key, or no live endpoint."""
    inbox = plan.stack.inbox
    fence_rotations(inbox.setup, endpoint_ends=False)
    recovered = None
    if plan.admin:
        recovered = _recover_up_to_now(plan.stack, plan.admin, report)
        report("Removing the endpoint")
        registration.remove(inbox.setup, plan.admin, plan.endpoint_id)
    fence_rotations(inbox.setup, endpoint_ends=True)
    if connection := inbox.setup.connection.read():
        ended = replace(connection, ended=True)
        inbox.setup.progress.update(
            lambda found: found.seen_off(connection, BlindReason.DISCONNECTED).attended(
                connection, ended, clock.now()
            )
        )
    inbox.signing_secret.write(BLANK)  # if it leaked now, it could not be rotated
    inbox.setup.connection.update(lambda found: replace(found, ended=True, org_id=plan.org_id))
    return recovered


def _recover_up_to_now(stack: Stack, admin: Admin, report: Callable[[str], None]) -> reconcile.Result | None:
    """The list of deliveries goes with the endpoint, and so do the deliveries that still wait."""
    try:
        return reconcile.apply(
            reconcile.Plan(stack, Request(up_to_now=True), starts_before_feed=False), report
        )
    except InboxError as error:
        if connection := stack.inbox.setup.connection.read():
            look = health.look(admin, connection)
            if not (look.live or look.error):
                return None
        raise InboxError(
            f"The endpoint was not removed, since what it missed could not be recovered first. {error} To go "
            "without that, delete the endpoint in Sursa's admin interface, and run this again."
        ) from None
