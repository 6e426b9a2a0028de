"""A day's receipt, and the state of the daily pass that writes it."""

from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from typing import Literal, Self

from sursa_inbox.model.keys import digest
from sursa_inbox.model.lease import Leasable
from sursa_inbox.model.recovery.comparison import DAY, Comparison, day_of, days_between, midnight
from sursa_inbox.model.recovery.findings import ALARMING, Finding, Outcome
from sursa_inbox.model.recovery.paging import Trail
from sursa_inbox.model.recovery.window import FEED_KEEPS, Progress

RECEIPTS_KEPT = timedelta(days=400)
MOST_FINDINGS = 50
MOST_TYPES = 100
MOST_CONSUMERS = 5
OTHER_TYPES = "(other)"

Digests = dict[int, int]  # of the feed's ids, by the hour of the day


def add_to_digests(digests: Digests, event_id: str, created_at: datetime) -> None:
    """A sum, so that the order of the feed does not count."""
    digests[created_at.hour] = (digests.get(created_at.hour, 0) + int(digest(event_id)[:12], 16)) % 2**48


@dataclass(frozen=True)
class Receipt:
    """One UTC day. The counts are complete; the findings are a bounded list, the gravest first."""

    day: date
    checked_at: datetime
    digests: Digests = field(default_factory=dict)
    counts: dict[str, dict[Outcome, int]] = field(default_factory=dict)  # by type
    findings: tuple[Finding, ...] = ()
    failing: int = 0  # how many findings fail, listed or not
    noted: int = 0  # how many of those the list of possible losses answers for

    def total(self, *outcomes: Outcome) -> int:
        return sum(counts.get(outcome, 0) for counts in self.counts.values() for outcome in outcomes)

    @property
    def settled(self) -> bool:
        """Whether only a change in the feed calls for another comparison."""
        return not (self.failing or self.total(Outcome.ON_ITS_WAY))

    def counting(self, event_type: str, outcome: Outcome, finding: Finding | None) -> Self:
        name = event_type if event_type in self.counts or len(self.counts) < MOST_TYPES else OTHER_TYPES
        of_type = self.counts.get(name, {})
        counted = replace(self, counts=self.counts | {name: of_type | {outcome: of_type.get(outcome, 0) + 1}})
        if finding is None:
            return counted
        findings = sorted(
            (*self.findings, replace(finding, consumers=finding.consumers[:MOST_CONSUMERS])),
            key=lambda each: (each.kind not in ALARMING, not each.fails),
        )
        return replace(
            counted,
            findings=tuple(findings[:MOST_FINDINGS]),
            failing=self.failing + finding.fails,
            noted=self.noted + (finding.fails and finding.noted),
        )


@dataclass(frozen=True)
class Pass:
    """A daily pass that is under way."""

    start: datetime  # a whole hour, from which the feed still has everything
    end: datetime  # the last midnight
    stage: Literal["survey", "choose", "compare", "compare_again", "done"] = "survey"
    cursor: str | None = None
    digests: dict[date, Digests] = field(default_factory=dict)
    days: tuple[date, ...] = ()  # still to be compared
    comparison: Comparison | None = None
    drafts: tuple[Receipt, ...] = ()  # of the days in `comparison`
    recover_from: datetime | None = None
    again: tuple[date, ...] = ()  # to be compared once more after that recovery
    trail: Trail = field(default_factory=Trail)  # of the survey
    changes: tuple[datetime, ...] = ()  # of the endpoint, which reached the feed late

    @classmethod
    def due(cls, progress: Progress, now: datetime) -> Self:
        reach = (now - FEED_KEEPS).replace(minute=0, second=0, microsecond=0) + timedelta(hours=1)
        return cls(max(reach, midnight(day_of(progress.began))), midnight(day_of(progress.checkpoint)))

    @property
    def whole_days(self) -> list[date]:
        days = days_between(day_of(self.start), day_of(self.end) - DAY)
        return [day for day in days if midnight(day) >= self.start]

    def with_recovery(self, day: date, *, compare_again: bool) -> Self:
        again = tuple(sorted({*self.again, day})) if compare_again else self.again
        return replace(self, recover_from=min(midnight(day), self.recover_from or self.end), again=again)

    def without_cursors(self) -> Self:
        digests = {} if self.stage == "survey" else self.digests
        return replace(self, cursor=None, trail=Trail(), digests=digests, comparison=None, drafts=())


@dataclass(frozen=True)
class Daily(Leasable):
    through: datetime  # the end of the last pass that finished
    running: Pass | None = None
    alarming: int = 0  # findings that the last pass left
