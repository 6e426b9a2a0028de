"""An event's body for a service that takes only text."""

from sursa_inbox.errors import GiveUp


def body_text(body: bytes, service: str, most_bytes: int) -> str:
    if len(body) > most_bytes:
        raise GiveUp(f"The event is too large for {service}: {len(body):,} bytes, where {most_bytes:,} fit.")
    try:
        return body.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise GiveUp(f"The event is not UTF-8, which {service} requires.") from None
