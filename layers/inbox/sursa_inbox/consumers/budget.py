"""Whether another consumer's process fits in the instance. Past its memory, Lambda kills all of it."""

import os
from collections.abc import Sequence

from sursa_inbox.consumers.memory import MB, function_memory, memory_of
from sursa_inbox.consumers.process import Process

USABLE_MEMORY = 0.8  # the rest is for what handlers allocate during a call
NEW_PROCESS_MEMORY = 30 * MB  # about that of a module with a boto3 client that it does not share
MOST_PROCESSES = 200  # each takes one of the processor's 1,024 descriptors


class Budget:
    def __init__(self) -> None:
        self._sizes: dict[str, int] = {}  # by module: its largest process, when it last had any

    def fits(self, module: str, processes: Sequence[Process], server: int) -> bool:
        if len(processes) >= MOST_PROCESSES:
            return False
        if (size := function_memory()) is None:
            return True
        used = {each: memory_of(each.pid, is_fork=True) for each in processes}
        grown = sorted((each for each in processes if not each.growing), key=used.__getitem__)
        self._sizes |= {each.module: used[each] for each in grown}
        total = sum(max(now, self._expected(each.module) * each.growing) for each, now in used.items())
        total += memory_of(os.getpid()) + memory_of(server)
        return total + self._expected(module) <= size * USABLE_MEMORY

    def _expected(self, module: str) -> int:
        return max(self._sizes.get(module, 0), NEW_PROCESS_MEMORY)
