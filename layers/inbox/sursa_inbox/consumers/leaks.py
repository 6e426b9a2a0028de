"""Notices, inside a consumer's process, that its calls have left something behind."""

import resource
import signal
import sys
import threading
from pathlib import Path

from sursa_inbox.consumers.memory import MB, function_memory

MOST_NEW_DESCRIPTORS = 128  # Lambda allows 1,024 descriptors, and as many threads
MOST_NEW_THREADS = 64
TIMERS = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)  # `signal.alarm` sets the first


class LeakCheck:
    def __init__(self) -> None:
        self._most_new_memory = (function_memory() or 1024 * MB) // 16
        self._limits: tuple[int, ...] = ()

    def found(self) -> bool:
        """Ask after each call. Growth counts from the end of the first, which fills caches and opens connections."""
        try:
            used = (_peak_memory(), _descriptors(), threading.active_count())
        except OSError:  # not one descriptor is left
            return True
        allowed = (self._most_new_memory, MOST_NEW_DESCRIPTORS, MOST_NEW_THREADS)
        self._limits = self._limits or tuple(map(sum, zip(used, allowed, strict=True)))
        return (
            any(now > limit for now, limit in zip(used, self._limits, strict=True))
            or any(signal.getitimer(timer)[0] for timer in TIMERS)
            or any(getattr(stream, "closed", False) for stream in (sys.stdout, sys.stderr))
        )


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _descriptors() -> int:
    return len(list(Path("/proc/self/fd" if sys.platform == "linux" else "/dev/fd").iterdir()))
