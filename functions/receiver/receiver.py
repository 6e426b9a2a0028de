"""API Gateway calls this for each delivery."""

from base64 import b64decode
from functools import cache
from typing import Any

from sursa_inbox.inbox import Inbox
from sursa_inbox.receiving.receive import Receiver, ReceiveResult

# No answer has a body, so a forger learns nothing. Never 410, which would disable the endpoint.
RESPONSES: dict[ReceiveResult, dict[str, Any]] = {
    ReceiveResult.KEPT: {"statusCode": 204},
    ReceiveResult.REFUSED: {"statusCode": 400},
    ReceiveResult.UNAVAILABLE: {"statusCode": 503, "headers": {"Retry-After": "30"}},
}


@cache
def inbox() -> Inbox:
    return Inbox.from_environment(short_timeouts=True)


def handle(request: dict[str, Any], _context: object) -> dict[str, Any]:
    text = request.get("body") or ""
    body = b64decode(text) if request.get("isBase64Encoded") else text.encode(errors="surrogatepass")
    stack = inbox()
    receiver = Receiver(stack.events, stack.queue, stack.cached_signing_secret, stack.measure)
    return RESPONSES[receiver.receive(request.get("headers") or {}, body)]
