"""The endpoint's health: noticing trouble, and resuming it once the receiver works again."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from uuid import uuid4

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.aws.secrets import Secret
from sursa_inbox.errors import InboxError, SursaError, SursaRefused, SursaUnavailable
from sursa_inbox.model.endpoint.connection import Connection, Endpoint
from sursa_inbox.model.endpoint.signatures import read_secrets, signed_headers
from sursa_inbox.model.keys import stamp
from sursa_inbox.model.recovery.coverage import BlindReason
from sursa_inbox.model.recovery.window import Progress
from sursa_inbox.storage.setup import Setup
from sursa_inbox.sursa import transport
from sursa_inbox.sursa.api import Admin
from sursa_inbox.telemetry import explain, logger

DISABLED = "The endpoint is disabled. Enable it in Sursa's admin interface."
MISSING = "The endpoint no longer exists at Sursa. Run `sursa-inbox connect --replace-endpoint`."
UNIDENTIFIED = "The endpoint's id is not known. Run `sursa-inbox connect --adopt ID`."
PAUSED = "The endpoint is paused."


@dataclass(frozen=True)
class Look:
    """One reading of the endpoint from Sursa."""

    # With what Sursa says of the endpoint. If that cannot be read, the last reading stands.
    connection: Connection
    endpoint: Endpoint | None = None
    error: InboxError | None = None  # Sursa did not say whether the endpoint is there

    @property
    def disabled(self) -> bool:
        return self.endpoint is not None and self.endpoint.status == "disabled"

    @property
    def live(self) -> Endpoint | None:
        return None if self.disabled else self.endpoint

    def noted_in(self, progress: Progress, before: Connection) -> Progress:
        """`before` is the connection as it was stored until this look."""
        if self.live:
            return progress.seen_live(before, self.live, self.connection.seen_at or clock.now())
        # A 404 may be another organization's key. An endpoint that is really gone is never seen again.
        return progress.seen_off(before, BlindReason.DISABLED) if self.disabled else progress.watching(before)


def refresh(admin: Admin, connection: Connection) -> Connection:
    return look(admin, connection).connection


def look(admin: Admin, connection: Connection) -> Look:
    asked_at = clock.now()  # the reply may miss a change that is made while it is on its way
    try:
        if connection.endpoint_id:
            endpoint = admin.endpoint(connection.endpoint_id)
        elif len(found := [each for each in admin.endpoints() if each.url == connection.url]) == 1:
            endpoint = found[0]
        else:
            return Look(replace(connection, seen_at=None, trouble=UNIDENTIFIED))
    except InboxError as error:
        logger.error("endpoint_not_read", reason=explain(error))
        connection = replace(connection, seen_at=None)
        if isinstance(error, SursaUnavailable):
            return Look(connection, error=error)
        if isinstance(error, SursaRefused) and error.not_found:
            return Look(replace(connection, trouble=MISSING))
        return Look(replace(connection, trouble=explain(error)), error=error)
    connection = replace(connection, seen=endpoint, seen_at=asked_at, url=connection.url or endpoint.url)
    troubles = [{"disabled": DISABLED, "paused": PAUSED}.get(endpoint.status)]
    if drift := connection.drift(endpoint):
        troubles.append(
            f"The endpoint has {'; '.join(drift)}. Change it back in Sursa, or run `sursa-inbox connect` with "
            "its new settings."
        )
    return Look(replace(connection, trouble=" ".join(filter(None, troubles)) or None), endpoint)


def remember(setup: Setup, looked: Connection) -> None:
    def step(found: Connection) -> Connection:
        if (found.endpoint_id, found.scope) != (looked.endpoint_id, looked.scope):  # `connect` came between
            return found
        return replace(
            found,
            seen=looked.seen,
            seen_at=looked.seen_at,
            trouble=looked.trouble,
            url=found.url or looked.url,
        )

    try:
        setup.connection.update(step)
    except AWS_ERRORS as error:
        logger.error("endpoint_not_noted", reason=explain(error))


def heal(setup: Setup, signing_secret: Secret, admin: Admin, connection: Connection) -> Connection:
    """Resume a paused endpoint if the receiver works."""
    seen = connection.seen
    if seen and connection.seen_at and seen.status == "paused" and seen.url == connection.url:
        try:
            if (status := probe(signing_secret, connection.url)) != 204:
                raise InboxError(f"The receiver answers {status} to a signed probe.")
            with suppress(SursaError), setup.expected_events.own_call():  # a paused endpoint may take no test
                if admin.send_test(seen.id) == 400:
                    raise InboxError(
                        "Sursa signs with a secret that is not stored. Run `sursa-inbox rotate`."
                    )
            with setup.expected_events.own_call():
                admin.resume(seen.id)
            logger.info("endpoint_resumed")
            connection = refresh(admin, connection)
        except (InboxError, *AWS_ERRORS) as error:
            connection = replace(connection, trouble=f"{connection.trouble} {explain(error)}")
        remember(setup, connection)
    return connection


def probe(signing_secret: Secret, url: str) -> int:
    """What the receiver answers to a test event that is signed with the stored secret."""
    now, event_id = clock.now(), f"probe_{uuid4().hex}"
    body = json.dumps(
        {"id": event_id, "type": "inbox.probe", "created_at": stamp(now), "test": True}
    ).encode()
    headers = signed_headers(read_secrets(signing_secret.read())[0], event_id, body, now)
    return transport.send("POST", transport.checked_url(url), headers, body, 10).status
