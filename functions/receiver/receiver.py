"""API Gateway calls this for each delivery."""

from base64 import b64decode
from functools import cache
from typing import Any

from sursa_inbox.aws.inbox import Inbox
from sursa_inbox.receive import Answer, receive

# No answer has a body, so a forger learns nothing. Never 410, which would disable the endpoint.
RESPONSES: dict[Answer, dict[str, Any]] = {
    Answer.KEPT: {"statusCode": 204},
    Answer.REFUSED: {"statusCode": 400},
    Answer.UNAVAILABLE: {"statusCode": 503, "headers": {"Retry-After": "30"}},
}


@cache
def inbox() -> Inbox:
    return Inbox.from_environment(hurried=True)


def handle(request: dict[str, Any], _context: object) -> dict[str, Any]:
    text = request.get("body") or ""
    body = b64decode(text) if request.get("isBase64Encoded") else text.encode(errors="surrogatepass")
    return RESPONSES[receive(inbox(), request.get("headers") or {}, body)]
