"""Making a deployed stack a working endpoint."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from sursa_inbox import wiring
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.endpoint.access import Access
from sursa_inbox.errors import InboxError
from sursa_inbox.model.endpoint.connection import Connection
from sursa_inbox.model.recovery.coverage import SEEN_OFF
from sursa_inbox.sursa.transport import checked_url
from sursa_inbox_tools.operations import alarm_topic, blind_spans, mirrors
from sursa_inbox_tools.operations.connect_steps import ConnectOptions, Connector, Step
from sursa_inbox_tools.operations.views import View
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import moment


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    sursa_url: str
    connection: Connection  # a new endpoint has no id yet
    steps: list[Step]  # none if the stack is connected as asked
    access: Access = field(repr=False)
    connector: Connector = field(repr=False)


@dataclass(frozen=True)
class Connected:
    endpoint_id: str
    admin_key_in_aws: bool
    has_reader_key: bool


def missing_keys(stack: Stack, store_admin_key: bool | None) -> set[str]:
    """The roles whose key is worth asking for: it is neither in the environment nor stored."""
    stack.check_version()
    access, stored = _access(stack), stack.inbox.setup.connection.read()
    first = not (stored and stored.live)
    missing = set()
    if (first or store_admin_key) and not access.admin_key():
        missing.add("admin")
    if first and not access.reader_key():
        missing.add("reader")
    return missing


def plan(stack: Stack, options: ConnectOptions, admin_key: str = "", reader_key: str = "") -> Plan:
    """A key given here takes the place of the one in the environment."""
    stack.check_version()
    access = _access(stack, admin_key, reader_key)
    scope = options.scope or (stack.config.scope() if stack.config else None)
    connector = Connector(
        stack, access, replace(options, scope=scope, url=options.url and checked_url(options.url))
    )
    steps = connector.plan() + _alarm_steps(stack, options.alarm_email)
    return Plan(stack, stack.inbox.resources.sursa_url, connector.connection, steps, access, connector)


def apply(plan: Plan, report: Callable[[str], None]) -> Connected:
    for number, step in enumerate(plan.steps, 1):
        step.run()
        report(f"{number}. done")
    connection = plan.connector.connection
    wiring.mirror_keeper(plan.stack.inbox).note_view()
    return Connected(connection.endpoint_id, connection.admin_key_in_aws, bool(plan.access.reader_key()))


def mirrors_to_sync(stack: Stack) -> list[View]:
    """Those to which no comparison may add an object until an operator has run a full sync."""
    if not stack.access.reader_key():
        return []
    with suppress(InboxError, *AWS_ERRORS):
        _ = stack.catalog  # which records a new stack's consumers
    return [mirror for mirror in mirrors.read(stack) if mirror["may_lack"]]


def spans_to_bring_in(stack: Stack) -> list[View]:
    """The blind spans in which events were withheld, and those that recovery has yet to read."""
    if (progress := stack.inbox.setup.progress.read()) is None:
        return []
    return [
        span
        for span in blind_spans.views(stack.inbox, progress, stack.flags)
        if span["withheld"]
        or (span["reason"] in SEEN_OFF and (span["to"] or "~") > moment(progress.checkpoint))
    ]


def _alarm_steps(stack: Stack, email: str | None) -> list[Step]:
    if not email:
        return []
    if not alarm_topic.exists(stack):
        raise InboxError(f"{stack.name} has no alarms, so leave out --alarm-email.")
    if any(
        is_confirmed and each.lower() == email.lower()
        for each, is_confirmed in (alarm_topic.subscribers(stack) or {}).items()
    ):
        return []
    description = f"Subscribe {email} to the alarms. Open the link that AWS sends there"
    return [Step(description, lambda: alarm_topic.subscribe(stack, email))]


def _access(stack: Stack, admin_key: str = "", reader_key: str = "") -> Access:
    return replace(
        stack.access,
        own_admin_key=admin_key or stack.access.own_admin_key,
        own_reader_key=reader_key or stack.own_key("READER"),
    )
