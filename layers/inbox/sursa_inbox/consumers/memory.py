"""How much memory the function has, and how much a process takes of it."""

import os
import re
from pathlib import Path

MB = 2**20


def function_memory() -> int | None:
    """In bytes. None outside Lambda."""
    return int(os.environ.get("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", 0)) * MB or None


def memory_of(pid: int) -> int:
    """The proportional set size in bytes, in which a page that forks share counts once. 0 if it has ended."""
    try:
        found = re.search(r"^Pss: +(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)
    except OSError:
        return 0
    return int(found[1]) * 1024 if found else 0
