"""When a mirror is owed a comparison with Sursa, and how far that has come."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Literal, Self

from sursa_inbox.model.lease import Leasable
from sursa_inbox.model.recovery.paging import Trail

# A little under a day, so that the same scheduled run makes it each day.
COMPARE_EVERY = timedelta(days=1) - timedelta(minutes=5)
OVERDUE = timedelta(days=1)  # of failures, after which the Audit alarm rings


class Difference(StrEnum):
    NEW = "new"
    CHANGED = "changed"
    UNLISTED = "unlisted"  # the mirror holds it, and the list lacks it
    # These lead to no new read.
    WAITING = "waiting"  # it may differ, and its lane is parked or has yet to make the read
    NO_CONSENT = "no_consent"  # it is new, and no operator has agreed to add what this key lists
    UNEXPLAINED = "unexplained"  # the mirror holds it, and the list is empty


NEED_A_READ = (Difference.NEW, Difference.CHANGED, Difference.UNLISTED)


class Correction(StrEnum):
    """What came of a read that a comparison asked for."""

    ADDED = "added"
    UPDATED = "updated"
    REMOVED = "removed"
    STILL_THERE = "still_there"  # the list lacked it, and so was not whole


class Method(StrEnum):
    LIST = "list"
    # With these two, each object that the mirror holds is read.
    UNLISTABLE = "unlistable"
    OUTDATED_KEY = "outdated_key"


@dataclass(frozen=True)
class Basis:
    """A comparison speaks only for what held when it began."""

    changes: int  # of the reader's view
    object_type: str
    fields: tuple[str, ...] | None = None
    adds: bool = False  # it may add objects that the mirror does not hold


@dataclass(frozen=True)
class MirrorComparison:
    """First Sursa's list is looked up in the lanes, and then the lanes in what was listed."""

    id: str  # also that of the job which makes its reads
    basis: Basis
    began_at: datetime
    method: Method = Method.LIST
    stage: Literal["list", "lanes", "done"] = "list"
    cursor: str | None = None  # Sursa's, or the last lane's partition
    trail: Trail = field(default_factory=Trail)
    listed: int = 0
    found: dict[Difference, int] = field(default_factory=dict)
    parts: int = 0  # the rows that hold its listed ids and its reads

    @property
    def reads(self) -> int:
        return sum(self.found.get(each, 0) for each in NEED_A_READ)

    @property
    def problem(self) -> str | None:
        if not (held := self.found.get(Difference.UNEXPLAINED)):
            return None
        return (
            f"The reader key lists no {self.basis.object_type} at all, and the mirror holds {held:,}. Nothing was "
            "deleted for that. Check the key; if they really are gone, run a full `sync`."
        )


@dataclass(frozen=True)
class Consent:
    """An operator's full `sync`, which accepts all that the reader key lists."""

    access_changes: int  # it ends with the next change of key, role or data profile
    object_type: str
    # When the mirror was first deployed, so that a removed one leaves no consent to the next of its name.
    deployed_at: datetime | None
    job: str | None = None  # which brings in what was listed then


@dataclass(frozen=True)
class MirrorRecord(Leasable):
    consent: Consent | None = None
    running: MirrorComparison | None = None
    last: MirrorComparison | None = None  # that finished
    job: str | None = None  # of the newest comparison that asked for reads
    problem: str | None = None  # why the newest did not finish
    failing_since: datetime | None = None

    def is_owed(self, basis: Basis, now: datetime, *, still_reading: bool) -> bool:
        """A daily one waits for the reads of the last, or a very large mirror's would never end."""
        if self.running or self.problem or self.last is None or self.last.basis != basis:
            return True
        return now - self.last.began_at >= COMPARE_EVERY and not still_reading

    def is_overdue(self, now: datetime) -> bool:
        return self.failing_since is not None and now - self.failing_since >= OVERDUE

    def failed(self, problem: str, now: datetime) -> Self:
        return replace(self, problem=problem, failing_since=self.failing_since or now)

    def finished(self, comparison: MirrorComparison, now: datetime) -> Self:
        record = replace(self, running=None, job=comparison.id if comparison.reads else None)
        if comparison.problem:
            return record.failed(comparison.problem, now)
        return replace(record, last=comparison, problem=None, failing_since=None)

    def without_consent_of(self, job: str) -> Self:
        return replace(self, consent=None) if self.consent and self.consent.job == job else self
