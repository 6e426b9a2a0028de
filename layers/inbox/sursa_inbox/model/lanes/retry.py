"""When to try again."""

from datetime import datetime, timedelta

FIRST_BACKOFF = timedelta(seconds=5)
LONGEST_BACKOFF = timedelta(hours=12)
JITTER = 0.2

NOTICE_GRACE = timedelta(minutes=1)  # a notice has this long to do its work before the sweeper sends another
FIRST_REMINDER = timedelta(minutes=5)
LONGEST_REMINDER = timedelta(hours=1)
IMPORT_RETRY = timedelta(minutes=5)  # between reminders of events that are kept for a module


def after_failure(failures: int, retry_for: timedelta, now: datetime, jitter: float) -> datetime | None:
    """The retry time after that many failures, or None to park. `jitter` is a random number from 0 to 1.

    Only the backoffs count towards `retry_for`, so time spent paused or behind an open breaker uses none of it.
    """
    left = retry_for - sum(map(_backoff, range(1, failures)), timedelta(0))
    if left <= timedelta(0):
        return None
    return now + min(_backoff(failures), left) * (1 + JITTER * (2 * jitter - 1))


def _backoff(failures: int) -> timedelta:
    return min(FIRST_BACKOFF * (1 << 2 * min(failures - 1, 10)), LONGEST_BACKOFF)


def next_reminder(notices: int, now: datetime) -> datetime:
    """The due time after the sweeper has sent a notice, having sent `notices` before."""
    return now + min(FIRST_REMINDER * (1 << min(notices, 10)), LONGEST_REMINDER)
