"""When a failed delivery is tried again."""

from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from random import Random

from .responses import Response

PAUSES = tuple(timedelta(minutes=minutes) for minutes in (1, 5, 30, 120, 300, 600, 1440, 1440))
JITTER = 0.2
LONGEST_RETRY_AFTER_SECONDS = 24 * 3600


def retry_at(attempts: int, response: Response, now: datetime, rng: Random) -> datetime | None:
    """The time of the next attempt after `attempts` failed ones, or None when none is left."""
    if attempts > len(PAUSES):
        return None
    pause = PAUSES[attempts - 1] * rng.uniform(1 - JITTER, 1 + JITTER)
    asked = min(_asked_seconds(response, now), LONGEST_RETRY_AFTER_SECONDS)
    return now + max(pause, timedelta(seconds=asked))


def _asked_seconds(response: Response, now: datetime) -> float:
    if response.status not in (429, 503):
        return 0
    value = next((v.strip() for k, v in response.headers.items() if k.lower() == "retry-after"), "")
    try:
        if value.isdecimal():
            return int(value)
        date = parsedate_to_datetime(value)
    except ValueError:
        return 0
    return (date.replace(tzinfo=date.tzinfo or UTC) - now).total_seconds()
