"""Sends a delivery over real HTTP, to this machine only."""

from ipaddress import ip_address

import urllib3

from .responses import NO_RESPONSE, Response

TIMEOUT_SECONDS = 10


class NotLoopback(ValueError):
    """The address would take a simulated event off this machine."""


def is_loopback(url: str) -> bool:
    try:
        # The parser that makes the request, so that both see the same host.
        host = (urllib3.util.parse_url(url).host or "").strip("[]")
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def post(url: str, headers: dict[str, str], body: bytes) -> Response:
    if not is_loopback(url):
        raise NotLoopback(f"The simulator sends only to loopback, not to {url}. Use 127.0.0.1 or localhost.")
    try:
        with urllib3.PoolManager(timeout=urllib3.Timeout(total=TIMEOUT_SECONDS)) as pool:
            response = pool.request("POST", url, headers=headers, body=body, redirect=False, retries=False)
    except urllib3.exceptions.HTTPError:
        return Response(NO_RESPONSE)
    return Response(response.status, {k.lower(): v for k, v in response.headers.items()}, response.data)
