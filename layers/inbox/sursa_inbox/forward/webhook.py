"""Forwarding to an HTTP endpoint, signed as Standard Webhooks."""

import re
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from urllib.parse import unquote

import urllib3
from urllib3.exceptions import HTTPError

from sursa_inbox import clock
from sursa_inbox.consumers import secrets
from sursa_inbox.consumers.context import Context
from sursa_inbox.errors import ConsumerError, ForwardError, GiveUp, InboxError, RetryLater, SecretError
from sursa_inbox.http import DROPPED, basic_auth, explain, new_pool, retry_after, start_of
from sursa_inbox.model.endpoint.signatures import SigningSecret, read_secrets, signed_headers
from sursa_inbox.model.events.event import Event
from sursa_inbox.model.keys import digest
from sursa_inbox.sursa.transport import checked_url
from sursa_inbox.unlogged import unlogged

LONGEST_HOLD_SECONDS = 3600
LONGEST_REPLY_BYTES = 64 * 1024
LONGEST_EXPLANATION, EXPLANATION_SECONDS = 300, 1
# While Lambda freezes a process, its connections may be dropped without a word, and the next request would hang.
LONGEST_IDLE = timedelta(seconds=5)
# The wait for an answer is limited by the consumer's `timeout`.
TIMEOUT = urllib3.Timeout(connect=5, read=None)


def http(url: str, *, secret: str) -> "Webhook":
    """A handler that posts each event's stored bytes to `url`. `secret` names the secret that signs them."""
    if not isinstance(secret, str) or "whsec_" in secret or not re.fullmatch(r"[\w/+=.@-]+", secret.strip()):
        raise ConsumerError(
            'Give forward.http the name of a secret, as in secret="NODE_SECRET". The value, `whsec_…`, '
            "goes into Secrets Manager as <stack name>/consumers/NODE_SECRET."
        )
    return Webhook(_parse(url), secret.strip())


class Webhook:
    """No message of it names more of the address than the host, since the rest may hold a token."""

    def __init__(self, url: urllib3.util.Url, secret_name: str) -> None:
        self._host = url.netloc
        self._url = url._replace(auth=None).url
        self._secret_name = secret_name
        self._headers = urllib3.make_headers(user_agent="sursa-inbox", basic_auth=basic_auth(url))
        # A reply may repeat the address. A short part of it is no token, and may well be a word of the reply.
        parts = re.split("[/?&=:]", f"{url.auth or ''}/{url.request_uri}")
        forms = {*parts, *map(unquote, parts), self._headers.get("authorization", "").removeprefix("Basic ")}
        self._private = sorted((each for each in forms if len(each) >= 6), key=len, reverse=True)
        self._last_answer_at: datetime | None = None
        self._dropped: deque[str] = deque(maxlen=1000)  # the idempotency keys of requests that were cut off

    @cached_property
    def _pool(self) -> urllib3.PoolManager:
        return new_pool(self._url)

    def __call__(self, event: Event, context: Context) -> None:
        try:
            with unlogged():
                reply, said = self._send(self._headers | self._signed(context), context)
        except HTTPError as error:
            raise ForwardError(f"{self._host} gave no answer ({explain(error)}).") from None
        if 200 <= reply.status < 300:
            return
        answered = f"{self._host} answered {reply.status}"
        if (wait := _wait_asked_by(reply)) is not None:
            raise RetryLater(min(max(wait, 1), LONGEST_HOLD_SECONDS), whole_consumer=True)
        if reply.status == 410:
            raise GiveUp(f"{answered}: the endpoint is gone. Change the address, or remove the consumer.")
        if reply.status == 413:
            raise GiveUp(f"{answered}: the event is too large for it, at {len(context.body):,} bytes.")
        if 300 <= reply.status < 400:
            raise ForwardError(
                f"{answered}. Redirects are not followed: give forward.http the final address."
            )
        raise ForwardError(f"{answered}: {said!r}" if said else f"{answered}.")

    def _signed(self, context: Context) -> dict[str, str]:
        # The key holds text from the event, and the standard allows no dot in an id.
        message_id, now = f"msg_{digest(context.idempotency_key)[:32]}", clock.now()
        each = [signed_headers(key, message_id, context.body, now) for key in self._secrets()]
        return each[0] | {"webhook-signature": " ".join(headers["webhook-signature"] for headers in each)}

    def _secrets(self) -> Sequence[SigningSecret]:
        value = secrets.secret(self._secret_name)
        try:
            return read_secrets(value)
        except SecretError:
            raise SecretError(
                f"The secret {self._secret_name} must be `whsec_` and the base64 of 16 bytes or more. "
                'To make one: echo "whsec_$(openssl rand -base64 32)"'
            ) from None

    def _send(self, headers: dict[str, str], context: Context) -> tuple[urllib3.BaseHTTPResponse, str]:
        """One request and no more, since the consumer's rate counts calls."""
        is_warm = self._last_answer_at and clock.now() - self._last_answer_at < LONGEST_IDLE
        # An event that itself makes the endpoint hang up must come to fail, which takes a new connection.
        if not is_warm or context.idempotency_key in self._dropped:
            self._pool.clear()
            return self._post(headers, context.body)
        try:
            return self._post(headers, context.body)
        except DROPPED:  # the other side may have closed the idle connection just now
            self._dropped.append(context.idempotency_key)
            raise RetryLater(1) from None

    def _post(self, headers: dict[str, str], body: bytes) -> tuple[urllib3.BaseHTTPResponse, str]:
        self._last_answer_at = None
        reply = self._pool.request(
            "POST",
            self._url,
            headers=headers,
            body=body,
            timeout=TIMEOUT,
            redirect=False,
            preload_content=False,
        )
        said = self._explanation(reply) if reply.status >= 400 and _wait_asked_by(reply) is None else ""
        # The status is the answer. A short body is read only so that the connection can be used again.
        if reply.length_remaining is not None and reply.length_remaining <= LONGEST_REPLY_BYTES:
            with suppress(HTTPError):
                reply.read(decode_content=False)
        reply.close()
        reply.release_conn()
        self._last_answer_at = clock.now()
        return reply, said

    def _explanation(self, reply: urllib3.BaseHTTPResponse) -> str:
        text = start_of(reply, 4 * LONGEST_EXPLANATION, EXPLANATION_SECONDS).decode(errors="replace")
        for part in self._private:
            text = text.replace(part, "…")
        return " ".join(text.split())[:LONGEST_EXPLANATION]


def _wait_asked_by(reply: urllib3.BaseHTTPResponse) -> float | None:
    return retry_after(reply.headers.get("retry-after")) if reply.status in (429, 503) else None


def _parse(url: object) -> urllib3.util.Url:
    with suppress(ValueError, InboxError):
        parsed = urllib3.util.parse_url(url.strip() if isinstance(url, str) else "")
        checked_url(parsed._replace(auth=None).url)
        return parsed
    raise ConsumerError(
        "The address for forward.http must start with https://, or be on this machine (http://127.0.0.1:PORT)."
    )
