"""When to try again."""

from datetime import datetime, timedelta

FIRST_PAUSE = timedelta(seconds=5)
LONGEST_PAUSE = timedelta(hours=12)
JITTER = 0.2

NOTICE_GRACE = timedelta(minutes=1)  # a notice has this long to do its work before the sweeper sends another
FIRST_REMINDER = timedelta(minutes=5)
LONGEST_REMINDER = timedelta(hours=1)

FAILING_OBJECTS_TO_REST = 10
REST = timedelta(minutes=2)
LONGEST_SPREAD = timedelta(minutes=15)


def after_failure(failures: int, retry_for: timedelta, now: datetime, luck: float) -> datetime | None:
    """The retry time after that many failures, or None to park. `luck` is a random number from 0 to 1.

    Only the pauses count towards `retry_for`, so time spent paused or resting uses none of it.
    """
    left = retry_for - sum(map(_pause, range(1, failures)), timedelta(0))
    if left <= timedelta(0):
        return None
    return now + min(_pause(failures), left) * (1 + JITTER * (2 * luck - 1))


def _pause(failures: int) -> timedelta:
    return min(FIRST_PAUSE * (1 << 2 * min(failures - 1, 10)), LONGEST_PAUSE)


def next_reminder(notices: int, now: datetime) -> datetime:
    """The due time after the sweeper has sent a notice, having sent `notices` before."""
    return now + min(FIRST_REMINDER * (1 << min(notices, 10)), LONGEST_REMINDER)


def after_rest(rest_ends: datetime, waited: timedelta, luck: float) -> datetime:
    """A rested lane's retry time. The longer an outage, the more lanes wait, so the wider they are spread."""
    return rest_ends + min(waited, LONGEST_SPREAD) * luck
