"""Which of the services that the processor needs it cannot use, as in a VPC with no route to them."""

from collections.abc import Callable

from sursa_inbox.aws.clients import AWS_ERRORS, is_access_denied
from sursa_inbox.errors import InboxError
from sursa_inbox.inbox import Inbox
from sursa_inbox.side_by_side import side_by_side
from sursa_inbox.sursa import transport
from sursa_inbox.sursa.api import FEED
from sursa_inbox.telemetry import explain


def unreachable(inbox: Inbox) -> dict[str, dict[str, object]]:
    """By service, the cause, and whether it answered with a refusal. It only reads, and sends Sursa no key."""
    tries: dict[str, Callable[[], object]] = {
        "dynamodb": inbox.flags.read,
        "sqs": lambda: (inbox.queue.count(), inbox.wake_queue.count()),
        "s3": lambda: inbox.events.read_body(("reach", "reach")),
        "secretsmanager": inbox.reader_key.read,
        "sursa": lambda: transport.send("GET", inbox.resources.sursa_url.rstrip("/") + FEED, {}, None, 8),
    }

    def failure(service: str) -> dict[str, object] | None:
        try:
            tries[service]()
        except (InboxError, *AWS_ERRORS) as error:
            return {"cause": explain(error), "refused": is_access_denied(error)}
        return None

    failures = zip(tries, side_by_side(failure, list(tries)), strict=True)
    return {service: found for service, found in failures if found}
