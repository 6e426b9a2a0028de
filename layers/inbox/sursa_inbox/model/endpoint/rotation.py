"""The state of the signing secret's rotation. It knows secrets only by their fingerprints."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sursa_inbox.model.keys import digest
from sursa_inbox.model.lease import Leasable


def fingerprint(secret: str) -> str:
    return digest(f"fingerprint {secret}")[:16]


@dataclass(frozen=True)
class Retirement:
    """The secrets to remove, and how long to wait first."""

    fingerprints: tuple[str, ...] = ()
    wait_seconds: int = 0


@dataclass(frozen=True)
class Attempt:
    """A call that Sursa may have carried out. Its key gets the same reply again."""

    execution: str
    key: str
    overlap_hours: int
    newest_before: str | None  # a fingerprint

    def serves(self, execution: str, overlap_hours: int) -> bool:
        """After a leak, only a secret that was made afterwards will do."""
        return execution == self.execution or 0 < overlap_hours == self.overlap_hours


@dataclass(frozen=True)
class Rotated:
    execution: str
    at: datetime
    retirement: Retirement


@dataclass(frozen=True)
class Rotation(Leasable):
    attempt: Attempt | None = None
    last: Rotated | None = None

    @property
    def after_a_leak(self) -> bool:
        """A rotation without overlap is unfinished, so whichever run finishes it must keep no old secret."""
        return self.attempt is not None and self.attempt.overlap_hours == 0

    def overdue(self, now: datetime) -> Retirement:
        """The last rotation's retirement once its time has passed, in case its execution was stopped."""
        if self.last and now > self.last.at + timedelta(seconds=self.last.retirement.wait_seconds):
            return Retirement(self.last.retirement.fingerprints)
        return Retirement()

    def is_due(self, every: timedelta, connected_at: datetime, now: datetime) -> bool:
        """An attempt that was cut short is always due: Sursa may be signing with a secret that we lack."""
        newest = max(connected_at, self.last.at) if self.last else connected_at
        return self.attempt is not None or timedelta(0) < every <= now - newest


def without_retired(secrets: list[str], retirement: Retirement) -> list[str]:
    """The newest always stays."""
    return secrets[:1] + [each for each in secrets[1:] if fingerprint(each) not in retirement.fingerprints]
