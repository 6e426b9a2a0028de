"""The endpoint's health: noticing trouble, and resuming it once the receiver works again."""

import json
from contextlib import suppress
from dataclasses import replace
from uuid import uuid4

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.aws.secrets import Secret
from sursa_inbox.errors import InboxError, SursaError, SursaRefused, SursaUnavailable
from sursa_inbox.model.connection import Connection
from sursa_inbox.model.keys import stamp
from sursa_inbox.model.signatures import read_secrets, signed_headers
from sursa_inbox.storage.setup import Setup
from sursa_inbox.sursa import transport
from sursa_inbox.sursa.api import Admin
from sursa_inbox.telemetry import explain, logger

DISABLED = "The endpoint is disabled. Enable it in Sursa's admin interface."
MISSING = "The endpoint no longer exists at Sursa. Run `sursa-inbox connect`."
PAUSED = "The endpoint is paused."


def refresh(admin: Admin, connection: Connection) -> Connection:
    """The connection with what Sursa says of the endpoint. If it cannot be read, the last reading stands."""
    if not connection.endpoint_id:
        return connection
    try:
        endpoint = admin.endpoint(connection.endpoint_id)
    except InboxError as error:
        logger.error("endpoint_not_read", reason=explain(error))
        connection = replace(connection, seen_at=None)
        if isinstance(error, SursaUnavailable):
            return connection
        missing = isinstance(error, SursaRefused) and error.not_found
        return replace(connection, trouble=MISSING if missing else explain(error))
    connection = replace(connection, seen=endpoint, seen_at=clock.now(), url=connection.url or endpoint.url)
    troubles = [{"disabled": DISABLED, "paused": PAUSED}.get(endpoint.status)]
    if drift := connection.drift(endpoint):
        troubles.append(
            f"The endpoint has {'; '.join(drift)}. Change it back in Sursa, or run `sursa-inbox connect` with "
            "its new settings."
        )
    return replace(connection, trouble=" ".join(filter(None, troubles)) or None)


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


def heal(setup: Setup, signing_secret: Secret, admin: Admin, connection: Connection) -> bool:
    """Resume a paused endpoint if the receiver works. Returns whether any trouble is left."""
    seen = connection.seen
    if seen and connection.seen_at and seen.status == "paused" and seen.url == connection.url:
        try:
            if (status := probe(signing_secret, connection.url)) != 204:
                raise InboxError(f"The receiver answers {status} to a signed probe.")
            with suppress(SursaError):  # a paused endpoint may take no test
                if admin.send_test(connection.endpoint_id) == 400:
                    raise InboxError(
                        "Sursa signs with a secret that is not stored. Run `sursa-inbox rotate`."
                    )
            admin.resume(connection.endpoint_id)
            logger.info("endpoint_resumed")
            connection = refresh(admin, connection)
        except (InboxError, *AWS_ERRORS) as error:
            connection = replace(connection, trouble=f"{connection.trouble} {explain(error)}")
        remember(setup, connection)
    if connection.trouble:
        logger.error("endpoint_trouble", reason=connection.trouble)
    return bool(connection.trouble)


def probe(signing_secret: Secret, url: str) -> int:
    """What the receiver answers to a test event that is signed with the stored secret."""
    now, event_id = clock.now(), f"probe_{uuid4().hex}"
    body = json.dumps(
        {"id": event_id, "type": "inbox.probe", "created_at": stamp(now), "test": True}
    ).encode()
    headers = signed_headers(read_secrets(signing_secret.read())[0], event_id, body, now)
    return transport.send("POST", transport.checked_url(url), headers, body, 10).status
