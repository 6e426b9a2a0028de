"""Checking a delivery's signature, in either of Sursa's formats. Only the receiver has `cryptography`."""

import re
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from cryptography.hazmat.primitives import constant_time, hashes, hmac

from sursa_inbox.model.endpoint.signatures import TOLERANCE_SECONDS, SigningSecret

_STANDARD = re.compile(r"(?:^|[ ,])v1,([^ ,]+)")
_TIMESTAMP = re.compile(r"[0-9]{1,15}")


@dataclass(frozen=True)
class Refusal:
    reason: str


NO_SIGNATURE = Refusal("no signature")
NO_MATCH = Refusal("no secret matched")


@dataclass(frozen=True)
class Claim:
    """What one format's headers assert: that `prefix` and the body were signed at `timestamp`."""

    standard: bool
    timestamp: int
    prefix: bytes
    signatures: list[bytes]

    def expected(self, secret: SigningSecret, body: bytes) -> bytes:
        mac = hmac.HMAC(secret.key if self.standard else secret.text.encode(), hashes.SHA256())
        mac.update(self.prefix)
        mac.update(body)
        return b64encode(mac.finalize()) if self.standard else mac.finalize().hex().encode()


def verify(
    headers: Mapping[str, str], body: bytes, secrets: Sequence[SigningSecret], now: datetime
) -> Refusal | None:
    """None if either format carries a fresh signature by one of `secrets`."""
    refusal = NO_SIGNATURE
    for claim in filter(None, _claims({name.lower(): value for name, value in headers.items()})):
        refusal = NO_MATCH if refusal is NO_SIGNATURE else refusal
        expected = [claim.expected(secret, body) for secret in secrets]
        if not any(constant_time.bytes_eq(ours, theirs) for ours in expected for theirs in claim.signatures):
            continue
        age = int(now.timestamp()) - claim.timestamp
        if abs(age) <= TOLERANCE_SECONDS:
            return None
        refusal = Refusal(f"outdated by {age} s" if age > 0 else f"dated {-age} s ahead")
    return refusal


def _claims(headers: Mapping[str, str]) -> Iterator[Claim | None]:
    # Between spaces, or between commas where API Gateway has joined a repeated header.
    standard = _STANDARD.findall(headers.get("webhook-signature", ""))
    yield _claim(True, f"{headers.get('webhook-id', '')}.", headers.get("webhook-timestamp", ""), standard)
    earlier = [part.strip() for part in headers.get("x-kb-signature", "").split(",")]
    yield _claim(False, "", next(iter(_after("t=", earlier)), ""), _after("v1=", earlier))


def _claim(standard: bool, lead: str, timestamp: str, signatures: list[str]) -> Claim | None:
    if not signatures or not _TIMESTAMP.fullmatch(timestamp):
        return None
    given = [signature.encode(errors="replace") for signature in signatures]
    return Claim(standard, int(timestamp), f"{lead}{timestamp}.".encode(errors="replace"), given)


def _after(label: str, parts: list[str]) -> list[str]:
    return [part.removeprefix(label) for part in parts if part.startswith(label)]
