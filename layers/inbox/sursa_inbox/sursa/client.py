"""Calls with one key: backoff, and errors that name the fix."""

import json
import re
from random import random
from typing import Any, Literal
from urllib.parse import urlencode

from sursa_inbox import clock
from sursa_inbox.errors import SecretError, SursaRefused, SursaUnavailable
from sursa_inbox.model.endpoint.signatures import QUOTES
from sursa_inbox.sursa import replies, transport

LONGEST_BACKOFF = 30  # seconds. A longer Retry-After is left to the caller.

Role = Literal["admin", "reader"]

NEEDS = {
    "admin": "the admin role and the scope webhooks:manage",
    "reader": "the endpoint's role, data profile and collections",
}


def read_key(text: str, role: Role) -> str:
    """The key in a stored or pasted value, or "" if there is none."""
    key = re.sub(r"(?i)^bearer\s+", "", text.strip().strip(QUOTES).strip())
    if not re.fullmatch(r"[!-~]*", key):
        raise SecretError(f"The {role} key has spaces or odd characters in it. Paste it again, by itself.")
    return key


class Client:
    def __init__(self, url: str, key: str, role: Role, *, tries: int = 4, seconds: float = 15) -> None:
        self._url = transport.checked_url(url)
        self._key = key
        self._role = role
        self._tries = tries
        self._seconds = seconds

    def get(self, path: str, **query: str | int | None) -> bytes:
        return self.call("GET", path, query=urlencode({k: v for k, v in query.items() if v is not None}))

    def call(
        self, method: str, path: str, *, query: str = "", body: Any = None, idempotency_key: str = ""
    ) -> bytes:
        """With an `idempotency_key`, it is safe to try a change again."""
        headers = {
            "Authorization": f"Bearer {self._key}",
            "Accept": "application/json",
            "User-Agent": "sursa-inbox",
        }
        headers |= {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        headers |= {"Content-Type": "application/json"} if body is not None else {}
        url = f"{self._url}{path}?{query}".removesuffix("?")
        content = None if body is None else json.dumps(body).encode()
        attempt = 1
        while True:
            try:
                return self._check(
                    f"{method} {path}", transport.send(method, url, headers, content, self._seconds)
                )
            except SursaUnavailable as error:
                pause = max(error.retry_after or 0, 2**attempt * (1 + random()) / 4)
                if attempt == self._tries or pause > LONGEST_BACKOFF:
                    raise
            clock.sleep(pause)
            attempt += 1

    def _check(self, call: str, response: transport.Response) -> bytes:
        status = response.status
        if 200 <= status < 300:
            return response.body
        # Sursa's own message stays out, since it may quote what it was sent.
        code = replies.error_code(response.body)
        answered = f"Sursa answered {status}{f' {code}' if code else ''} to {call}."
        if status in (408, 429) or status >= 500:
            wait = f" It asks for a wait of {response.retry_after:.0f} s." if response.retry_after else ""
            raise SursaUnavailable(answered + wait, status, response.retry_after)
        raise SursaRefused(f"{answered} {self._advice(status, code)}".strip(), status, code)

    def _advice(self, status: int, code: str | None) -> str:
        store = f"set SURSA_{self._role.upper()}_KEY to it, and run `sursa-inbox connect`."
        if code == "webhooks.feature_disabled":
            return "The organization's plan does not include webhooks. Ask its administrator to add them."
        if status == 401:
            return f"The {self._role} key is wrong or revoked. Make a new one in Sursa, {store}"
        if status == 403:
            return f"The {self._role} key needs {NEEDS[self._role]}. Make such a key, {store}"
        if 300 <= status < 400:
            return "Redirects are not followed. Set the stack's SursaApiUrl to the API's own address."
        return "" if code else "That is not in Sursa's error format: check the stack's SursaApiUrl."
