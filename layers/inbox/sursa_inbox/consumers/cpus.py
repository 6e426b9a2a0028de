"""In Lambda, the processor's threads share one CPU, and the consumers' processes have them all.

Only one thread runs Python at a time. Handing that turn to another CPU, at each of many short requests, costs a
fifth of the processor's computing.
"""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress


def keep_to_one_cpu() -> None:
    """The calling thread, and all that it starts from now on."""
    if sys.platform == "linux":
        allowed = sorted(os.sched_getaffinity(0))
        _allow([allowed[os.getpid() % len(allowed)]])


def use_every_cpu() -> None:
    _allow(range(os.cpu_count() or 1))


def _allow(cpus: Iterable[int]) -> None:
    if sys.platform == "linux" and "AWS_LAMBDA_FUNCTION_NAME" in os.environ:
        with suppress(OSError):  # it is only slower without
            os.sched_setaffinity(0, cpus)
