"""What the system may do to a processor's threads: refuse new ones, be crowded, and stop one at any point."""

from contextlib import ExitStack, contextmanager
from random import Random
from unittest.mock import patch

from sursa_inbox import threads
from tests.simulation.preemption import preempting
from tests.support.time import current_process

SHORTAGES = (0, 0, 0, 0.05, 0.3, 3)  # the seconds for which an invocation then gets no thread
PREEMPTIONS = (0, 0.002, 0.02, 0.05)  # seconds


class ThreadTrouble:
    def __init__(self, world, seed):
        self._world, self._rng = world, Random(f"threads {seed}")
        self.refusal_rate = self._rng.choice((0, 0, 0, 0.02, 0.2))
        self.preempts_every = self._rng.choice((0, 0, 0, 30, 300))  # steps, on average. 0: never.

    @contextmanager
    def installed(self):
        """Inside the virtual clock's."""
        self._spawn = threads.start
        with patch.multiple(threads, start=self._start, crowded=self._is_crowded), ExitStack() as stack:
            if self.preempts_every:
                stack.enter_context(
                    preempting(self._preempt, lambda: self._rng.expovariate(1 / self.preempts_every))
                )
            yield

    def _troubled_invocation(self):
        process = self._world.fault_rate and current_process()
        return process.invocation if process and process.function == "Processor" else None

    def _start(self, work):
        if self.refusal_rate and (invocation := self._troubled_invocation()):
            now = self._world.aws.now()
            if now > invocation.no_threads_until and self._rng.random() < self.refusal_rate:
                invocation.no_threads_until = now + self._rng.choice(SHORTAGES)
            if now <= invocation.no_threads_until:
                self._world.struck["thread refused"] += 1
                raise RuntimeError("can't start new thread")
        self._spawn(work)

    def _is_crowded(self):
        return bool(self._troubled_invocation()) and self._rng.random() < 2 * self.refusal_rate

    def _preempt(self):
        if (invocation := self._troubled_invocation()) and not invocation.dead:
            self._world.struck["thread preempted"] += 1
            self._world.time.advance(self._rng.choice(PREEMPTIONS))
