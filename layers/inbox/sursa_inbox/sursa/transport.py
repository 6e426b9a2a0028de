"""One HTTP request: with timeouts, and never following a redirect, which would carry the key along."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import urllib3

from sursa_inbox import http
from sursa_inbox.errors import InboxError, SursaUnavailable


@dataclass(frozen=True)
class Response:
    status: int
    retry_after: float | None = None
    body: bytes = field(default=b"", repr=False)


def checked_url(text: str) -> str:
    """The address without a closing slash, if it is HTTPS or on this machine."""
    try:
        url = urllib3.util.parse_url(text.strip())
    except ValueError:
        url = urllib3.util.Url()
    if (
        not url.host
        or url.auth
        or not (url.scheme == "https" or (url.scheme == "http" and http.is_loopback(url.host)))
    ):
        raise InboxError(
            "The address must start with https://, or be on this machine (http://127.0.0.1:PORT)."
        )
    return url.url.rstrip("/")


def send(method: str, url: str, headers: Mapping[str, str], body: bytes | None, seconds: float) -> Response:
    timeout = urllib3.Timeout(connect=3, total=seconds)
    try:
        reply = http.request(method, url, headers=headers, body=body, timeout=timeout)
    except urllib3.exceptions.HTTPError as error:
        host = urllib3.util.parse_url(url).netloc
        raise SursaUnavailable(f"{host} gave no answer ({http.explain(error)}).") from None
    return Response(reply.status, http.retry_after(reply.headers.get("retry-after")), reply.data)
