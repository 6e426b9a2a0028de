"""Text that was pasted, with the quotes and spaces that came along."""

from sursa_inbox.model.endpoint.signatures import QUOTES


def bare(text: str) -> str:
    return text.strip().strip(QUOTES).strip()
