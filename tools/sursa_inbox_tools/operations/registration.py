"""Making and removing endpoints at Sursa, so that a repeat leaves no second one."""

from sursa_inbox.errors import InboxError, SursaRefused
from sursa_inbox.model.endpoint.connection import Connection, Endpoint
from sursa_inbox.model.keys import digest
from sursa_inbox.storage.setup import Setup
from sursa_inbox.sursa.api import Admin
from sursa_inbox_tools.stack_lookup import Stack


def register(stack: Stack, admin: Admin, wanted: Connection, token: str) -> tuple[str, str]:
    """The endpoint's id and secret. The same token and settings give the same again."""
    description = f"sursa-inbox, stack {stack.name} ({token})"
    idempotency_key = digest(repr((token, wanted.url, wanted.scope)))[:32]
    with stack.inbox.setup.expected_events.own_call():
        return admin.register(wanted.url, description, wanted.scope, idempotency_key)


def made_otherwise(endpoint_id: str, drift: list[str]) -> InboxError:
    return InboxError(
        f"Sursa made {endpoint_id} with {'; '.join(drift)}. Correct it in Sursa's admin interface, and run "
        "`sursa-inbox connect` again."
    )


def remove(setup: Setup, admin: Admin, endpoint_id: str) -> None:
    try:
        with setup.expected_events.own_call():
            admin.remove(endpoint_id)
    except SursaRefused as refusal:
        if not refusal.not_found:
            raise


def listed(admin: Admin) -> list[Endpoint]:
    try:
        return admin.endpoints()
    except SursaRefused as refusal:
        if refusal.status not in (404, 405):  # Sursa's guides promise no such list
            raise
        return []


def strays(admin: Admin, token: str, endpoint_id: str) -> list[str]:
    """Other endpoints with this token, which an interrupted run with other settings has left."""
    return [each.id for each in listed(admin) if each.id != endpoint_id and token in each.description]
