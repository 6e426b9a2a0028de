"""One stack holds one organization's events. Sursa names the organization only in an event's `org_id`."""

import json
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Any

from sursa_inbox import clock, wiring
from sursa_inbox.endpoint.access import Access
from sursa_inbox.errors import InboxError, SecretError, SursaRefused
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.endpoint.connection import Connection
from sursa_inbox.model.endpoint.rotation import fingerprint
from sursa_inbox.model.recovery.window import FEED_KEEPS
from sursa_inbox.sursa.api import Admin

STORED_SAMPLE = 500
FEED_SAMPLE = 10


def of_stack(inbox: Inbox, connection: Connection | None) -> str | None:
    """If none is recorded, as by 0.1.0, the newest stored event says it, or else the stored key's feed."""
    if connection and connection.org_id:
        return connection.org_id
    keys = (each.key for each in islice(inbox.history.received(newest_first=True), STORED_SAMPLE))
    for record in inbox.history.read(keys):
        with suppress(ValueError, RecursionError):
            if org_id := _named_in([json.loads(inbox.events.body(record) or b"null")]):
                return org_id
    with suppress(SecretError, SursaRefused):  # the key may be why `connect` is run
        if connection and (admin := wiring.access(inbox).admin()):
            return of_key(admin)
    return None


def of_key(admin: Admin) -> str | None:
    """None if the feed is empty."""
    return _named_in(admin.feed(clock.now() - FEED_KEEPS, None, FEED_SAMPLE).items)


def check_not_another(stack_org: str | None, key_org: str | None) -> None:
    if stack_org and key_org and stack_org != key_org:
        raise InboxError(
            f"The admin key is of organization {key_org}, and this stack holds the events of organization "
            f"{stack_org}. Check SURSA_ADMIN_KEY and the stack's name, or deploy another stack for {key_org}."
        )


def check_replacement(
    stored: Connection,
    endpoint_id: str,
    access: Access,
    stack_org: str | None,
    key_org: str | None,
    *,
    asked: bool,
) -> None:
    """Only an endpoint of the same organization may follow another, and a live one only if that was asked for.

    `endpoint_id` is empty for an endpoint that is yet to be registered.
    """
    if endpoint_id and endpoint_id == stored.endpoint_id:
        return
    same_organization = (stack_org is not None and stack_org == key_org) or _has_used_key(stored, access)
    if stack_org and not same_organization and access.admin_key():
        raise InboxError(
            f"This stack holds the events of organization {stack_org}. The admin key's feed is empty, so "
            "nothing shows that it is of the same one. Change any card in Sursa, and run this again."
        )
    if stored.live and not asked:
        change = f"{endpoint_id} would take its place" if endpoint_id else "this admin key does not find it"
        raise InboxError(
            f"The stack is connected to {stored.endpoint_id}, and {change}. If the new endpoint is of the same "
            "organization, add --replace-endpoint."
        )
    if not (same_organization or asked):
        raise InboxError(
            "Nothing shows that the new endpoint is of the organization that this stack was connected to. If it "
            "is, add --replace-endpoint."
        )


def _has_used_key(connection: Connection, access: Access) -> bool:
    key = access.admin_key()
    return bool(key) and (
        fingerprint(key) == connection.admin_key_digest or key == access.stored_admin_key.read().strip()
    )


def _named_in(events: Iterable[Any]) -> str | None:
    values = (event.get("org_id") for event in events if isinstance(event, dict))
    return next((str(value) for value in values if type(value) in (int, str)), None)
