"""How much memory the function has, and how much a process takes of it."""

import os
import re
from mmap import PAGESIZE
from pathlib import Path

MB = 2**20


def function_memory() -> int | None:
    """In bytes. None outside Lambda."""
    return int(os.environ.get("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", 0)) * MB or None


def memory_of(pid: int, *, is_fork: bool = False) -> int:
    """In bytes, with a page that forks share counted once. 0 if it has ended."""
    if exact := re.search(r"^Pss: +(\d+) kB", _read(pid, "smaps_rollup"), re.MULTILINE):
        return int(exact[1]) * 1024
    # A kernel may be built without that file, but every one has these two. They count shared pages in full.
    statm, stat = _read(pid, "statm").split(), _read(pid, "stat").rpartition(")")[2].split()
    if not (statm and stat):
        return 0
    resident, of_files, faults = int(statm[1]), int(statm[2]), int(stat[7])
    if not is_fork:
        return resident * PAGESIZE
    # Each page that a fork has made its own took a fault. But a huge page took one for all that it grew by.
    parent = _read(int(stat[1]), "statm").split()
    inherited = int(parent[1]) - int(parent[2]) if parent else 0
    anonymous = resident - of_files
    return max(min(anonymous, faults), anonymous - inherited) * PAGESIZE


def _read(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""
