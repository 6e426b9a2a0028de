"""What planning an operation returns when it would change nothing."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NothingToDo:
    message: str
