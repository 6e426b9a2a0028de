"""What an operator may ask of the reconciler, and what a run reports."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from sursa_inbox.model.recovery.coverage import BlindSpan
from sursa_inbox.model.recovery.window import Gap, Progress, Window


@dataclass(frozen=True)
class Request:
    """An operator's run, which comes in slices so that it can show its progress."""

    since: datetime | None = None
    dry_run: bool = False
    window: Window | None = None  # from the last slice's report
    seconds: float = 5
    trust_scope: bool = False  # for the events from `since` on
    trust_until: datetime | None = None
    up_to_now: bool = False  # the endpoint is about to go, so nothing is left to its deliveries

    def first_window(self, progress: Progress, now: datetime) -> Window:
        window = replace(progress.next_window(self.since, now), by_operator=True)
        # The last minutes are usually left to deliveries, but none will come in either of these cases.
        if end := now if self.up_to_now else self.trust_until:
            window = replace(window, end=max(window.end, min(end, now)))
        if not (self.trust_scope and self.since):
            return window
        return replace(window, trusted_from=self.since, trusted_until=self.trust_until)

    def is_served_by(self, window: Window) -> bool:
        """Whether a later slice can go on with that window, which another run may have put in its place."""
        if self.window is None or window.number < self.window.number:
            return False
        trusted = window.trusted_from, window.trusted_until
        return not self.trust_scope or trusted == (self.since, self.trust_until)


@dataclass(frozen=True)
class Report:
    status: Literal["done", "more", "busy", "off"]
    window: Window | None = None
    gap: Gap | None = None
    reason: str | None = None
    possible_losses: tuple[BlindSpan, ...] = ()
