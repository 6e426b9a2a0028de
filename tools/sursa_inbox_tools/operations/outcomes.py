"""The two ways in which an operation ends with nothing changed."""

from dataclasses import dataclass

from sursa_inbox.errors import InboxError


@dataclass(frozen=True)
class NothingToDo:
    """What planning returns in place of a plan."""

    message: str


class Refused(InboxError):
    """Raised before anything is changed, so the record of the operator's action is removed again."""
