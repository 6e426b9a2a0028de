"""How far the rows of an earlier stored format have been brought up to date."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Migration:
    not_before: datetime  # by then, no function of the earlier version is still running
    cursor: tuple[str, str] | None = None
    done: bool = False
