"""The one source of time. Call it as `clock.now()`, so that a test can move it."""

import time
from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC)


def sleep(seconds: float) -> None:
    time.sleep(max(seconds, 0))
