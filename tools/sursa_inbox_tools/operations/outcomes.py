"""What planning an operation returns when it would change nothing."""

from dataclasses import dataclass

from sursa_inbox.errors import InboxError


@dataclass(frozen=True)
class NothingToDo:
    message: str


class Refused(InboxError):
    """Found only when a plan is applied, but before anything is changed."""
