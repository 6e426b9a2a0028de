"""Sursa's signing secrets, and signing as Sursa does."""

import hmac
import re
from base64 import b64encode, urlsafe_b64decode
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache

from sursa_inbox.errors import SecretError

TOLERANCE_SECONDS = 300
SHORTEST_KEY_BYTES = 16
QUOTES = "\"'`\u2018\u2019\u201c\u201d\ufeff\u200b"  # and the invisible marks that come along in a paste
FIX = "Run `sursa-inbox connect`, or `sursa-inbox rotate` if the stack is connected."


@dataclass(frozen=True)
class SigningSecret:
    text: str = field(repr=False)
    key: bytes = field(repr=False)


@lru_cache(maxsize=1)
def read_secrets(value: str) -> Sequence[SigningSecret]:
    """The secrets in a stored or pasted value: `whsec_…` strings between white space, newest first."""
    words = [word for part in value.split() if (word := part.strip(QUOTES))]
    if not words:
        raise SecretError(f"The signing secret is not set. {FIX}")
    return [_read_secret(word) for word in words]


def _read_secret(word: str) -> SigningSecret:
    if not word.startswith("whsec_"):
        raise SecretError(f"The signing secret does not start with `whsec_`. {FIX}")
    encoded = word.removeprefix("whsec_").rstrip("=")
    if not re.fullmatch(r"[A-Za-z0-9_+/-]*", encoded) or len(encoded) % 4 == 1:
        raise SecretError(f"The signing secret is not base64 after `whsec_`. {FIX}")
    key = urlsafe_b64decode(encoded + "==")
    if len(key) < SHORTEST_KEY_BYTES:
        raise SecretError(f"The signing secret is too short to be whole. {FIX}")
    return SigningSecret(word, key)


def signed_headers(secret: SigningSecret, event_id: str, body: bytes, now: datetime) -> dict[str, str]:
    timestamp = int(now.timestamp())
    signature = b64encode(hmac.digest(secret.key, f"{event_id}.{timestamp}.".encode() + body, "sha256"))
    return {
        "content-type": "application/json",
        "webhook-id": event_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{signature.decode()}",
    }
