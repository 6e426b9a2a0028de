"""Signing secrets and the two signature formats."""

import base64
import hmac
from collections.abc import Sequence
from random import Random, SystemRandom

PREFIX = "whsec_"


def new_secret(rng: Random | None = None) -> str:
    key = (rng or SystemRandom()).randbytes(32)
    return PREFIX + base64.urlsafe_b64encode(key).decode().rstrip("=")


def sign(secrets: Sequence[str], event_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    """The headers that prove a delivery, with a signature for each secret in each format."""
    standard = f"{event_id}.{timestamp}.".encode() + body
    earlier = f"{timestamp}.".encode() + body
    return {
        "webhook-id": event_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": " ".join(f"v1,{_standard(secret, standard)}" for secret in secrets),
        "x-kb-signature": f"t={timestamp}"
        + "".join(f",v1={_earlier(secret, earlier)}" for secret in secrets),
    }


def _standard(secret: str, message: bytes) -> str:
    encoded = secret.removeprefix(PREFIX).rstrip("=").replace("-", "+").replace("_", "/")
    key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    return base64.b64encode(hmac.digest(key, message, "sha256")).decode()


def _earlier(secret: str, message: bytes) -> str:
    # This format takes the secret's text as the key, prefix included.
    return hmac.digest(secret.encode(), message, "sha256").hex()
