"""HTTP requests that follow the usual proxy and CA variables, which urllib3 by itself does not read."""

import os
import re
import ssl
from contextlib import suppress
from datetime import timedelta
from functools import cache
from http.client import HTTPResponse
from ipaddress import ip_address
from pathlib import Path
from socket import socket
from threading import Lock
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError, ProtocolError, ProxyError, ProxySchemeUnknown, SSLError

from sursa_inbox import clock
from sursa_inbox.errors import InboxError

OPENSSL_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR")  # it reads these by itself
CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE")
LONGEST_WAIT_SECONDS = 6 * 3600  # so that one wrong Retry-After cannot stop recovery for long
# How a kept-alive connection fails if it was dropped while idle.
DROPPED = (ProtocolError, ProxyError, SSLError)

_loading = Lock()


def request(method: str, url: str, **options: Any) -> urllib3.BaseHTTPResponse:
    """Like `urllib3.request`, but it follows no redirect, and repeats only after a dropped connection.

    It repeats once, and only if the method is idempotent or the request has an `Idempotency-Key`.
    """
    pool = _shared_pool(*_settings(url))
    headers = urllib3.HTTPHeaderDict(options.get("headers"))
    if method.upper() in urllib3.Retry.DEFAULT_ALLOWED_METHODS or "Idempotency-Key" in headers:
        with suppress(*DROPPED):
            return pool.request(method, url, redirect=False, **options)
    return pool.request(method, url, redirect=False, **options)


def new_pool(url: str) -> urllib3.PoolManager:
    return _pool(*_settings(url))


def start_of(reply: Any, most_bytes: int, seconds: float) -> bytes:
    """As much of a body that is not yet loaded as comes in that time."""
    body, deadline = b"", clock.now() + timedelta(seconds=seconds)
    with suppress(HTTPError, OSError):
        while len(body) < most_bytes and (left := (deadline - clock.now()).total_seconds()) > 0:
            reply._original_response.socket.settimeout(left)
            if not (piece := reply.read1(most_bytes - len(body), decode_content=False)):
                break
            body += piece
    return body


def retry_after(header: str | None) -> float | None:
    """The wait that a `Retry-After` asks for, in seconds, or None if the header is missing or cannot be read."""
    # The standard allows neither a fraction nor a repeated header, but servers send both.
    if seconds := re.fullmatch(r"\s*(\d{1,9}(?:\.\d*)?)\s*(?:,[\d\s.,]*)?", header or ""):
        return min(float(seconds[1]), LONGEST_WAIT_SECONDS)
    try:
        # Every date fits in 40 characters, and `int` refuses thousands of digits.
        return min(urllib3.Retry().parse_retry_after(header[:40]), LONGEST_WAIT_SECONDS) if header else None
    except urllib3.exceptions.InvalidHeader:
        return None


def explain(error: HTTPError) -> str:
    """Why there was no answer. It leaves out urllib3's own message, which may quote a token in an address."""
    cause = error.original_error if isinstance(error, ProxyError) else error
    if isinstance(cause, SSLError):
        reason = cause.args[0]
        if isinstance(reason, ssl.SSLCertVerificationError):
            return (
                f"TLS failed: {reason.verify_message.rstrip('.')}. To trust a private CA, set SSL_CERT_FILE"
            )
        return f"TLS failed: {reason}"
    if isinstance(error, ProxyError):
        return f"the proxy failed: {cause if isinstance(cause, OSError) else type(cause).__name__}"
    return type(error).__name__


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def basic_auth(url: urllib3.util.Url) -> str | None:
    """The address's user and password, for `urllib3.make_headers`, which turns Latin-1 back into the bytes."""
    user, _, password = (url.auth or "").partition(":")
    return unquote(f"{user}:{password}", encoding="latin-1") if url.auth else None


def tls_context() -> ssl.SSLContext:
    """Made once, since parsing the CAs takes longer than a request."""
    with _loading:
        return _trusting(
            tuple(filter(None, map(os.environ.get, CA_VARIABLES))), *map(os.environ.get, OPENSSL_VARIABLES)
        )


def _settings(url: str) -> tuple[str | None, ssl.SSLContext | None]:
    """The proxy, and the context for TLS."""
    target = urllib3.util.parse_url(url)
    is_tls = target.scheme == "https"
    context = tls_context() if is_tls else None
    # A proxy could read a key that is sent in the clear to this machine.
    if (not is_tls and is_loopback(target.host or "")) or proxy_bypass(target.netloc or ""):
        return None, context
    proxies = getproxies()
    return proxies.get(target.scheme or "http") or proxies.get("all"), context


class _FinalResponse(HTTPResponse):
    """http.client waits for the final status after a 100, but takes a 102 or a 103 for it."""

    def __init__(self, sock: socket, *args: Any, **options: Any) -> None:
        super().__init__(sock, *args, **options)
        self.socket = sock  # the connection forgets it if the reply is its last

    def _read_status(self) -> tuple[str, int, str]:
        version, status, reason = super()._read_status()  # type: ignore[misc]
        return version, 100 if 101 < status < 200 else status, reason


class _Connection(HTTPConnection):
    response_class = _FinalResponse


class _TlsConnection(HTTPSConnection):
    response_class = _FinalResponse


class _Connections(urllib3.HTTPConnectionPool):
    ConnectionCls = _Connection


class _TlsConnections(urllib3.HTTPSConnectionPool):
    ConnectionCls = _TlsConnection


def _pool(proxy: str | None, context: ssl.SSLContext | None) -> urllib3.PoolManager:
    manager = _manager(proxy, context)
    manager.pool_classes_by_scheme = {"http": _Connections, "https": _TlsConnections}
    return manager


def _manager(proxy: str | None, context: ssl.SSLContext | None) -> urllib3.PoolManager:
    if not proxy:
        return urllib3.PoolManager(retries=False, ssl_context=context)
    try:
        address = urllib3.util.parse_url((proxy if "://" in proxy else f"http://{proxy}").strip())
        return urllib3.ProxyManager(
            address._replace(auth=None).url,
            proxy_headers=urllib3.make_headers(proxy_basic_auth=basic_auth(address)),
            proxy_ssl_context=context,
            ssl_context=context,
            retries=False,
        )
    except (ValueError, ProxySchemeUnknown):
        raise InboxError(
            "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY must be http://[USER:PASSWORD@]HOST:PORT, or "
            "https://. SOCKS is not supported. NO_PROXY names the hosts that need none."
        ) from None


_shared_pool = cache(_pool)


@cache
def _trusting(bundles: tuple[str, ...], *_openssl_settings: str | None) -> ssl.SSLContext:
    """The bundles add to the system's CAs, since one that was set for AWS may hold no others."""
    context = urllib3.util.create_urllib3_context()
    context.load_default_certs()
    for bundle in bundles:
        try:
            context.load_verify_locations(**{"capath" if Path(bundle).is_dir() else "cafile": bundle})
        except OSError as error:
            raise InboxError(
                f"Cannot read certificates from {bundle}: {error.strerror}. Check {', '.join(CA_VARIABLES)}."
            ) from None
    return context
