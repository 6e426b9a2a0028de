"""A process while it is reserved for one call."""

import time
from collections.abc import Callable

from sursa_inbox import clock
from sursa_inbox.consumers.calls import (
    Answer,
    BatchCall,
    Call,
    Done,
    Ended,
    Failed,
    FailureReport,
    Question,
    Reply,
)
from sursa_inbox.consumers.process import Process

REPORT_SECONDS = 5  # for `on_failure` and for sending spans, on top of the handler's timeout


class ProcessRunner:
    def __init__(self, process: Process, give_back: Callable[[Process, bool], None]) -> None:
        self._process = process
        self._give_back = give_back
        self._reusable = True
        self._released = False
        self._report_ends: float | None = None

    def start(self, call: Call | BatchCall | FailureReport) -> None:
        self._reusable = False
        self._process.send(call)

    def wait(self, seconds: float) -> Reply | Question | None:
        message: Ended | Failed | Question | None = self._process.receive(seconds)
        if not isinstance(message, Ended):
            return message
        self._reusable = message.reusable
        self._report_ends = time.monotonic() + REPORT_SECONDS if message.reporting else None
        if message.reply == Done():
            self._process.sound_at = max(self._process.sound_at, clock.now())
        return message.reply

    def answer(self, result: Answer) -> None:
        # A call cannot end while its question is open. So a `release` that overtakes this kills the process,
        # and the answer reaches no later call.
        if not self._released:
            self._process.send(result)

    def report(self, report: FailureReport) -> None:
        """Runs `on_failure` in place of a call, and releases the process."""
        ends = time.monotonic() + REPORT_SECONDS
        try:
            self.start(report)
            self.wait(REPORT_SECONDS)
            self._report_ends = self._report_ends and ends
        finally:
            self.release()

    def release(self) -> None:
        if not self._released:
            self._released = True
            if self._report_ends:  # Lambda may freeze the instance, and a retry replaces the process
                last = self._process.receive(self._report_ends - time.monotonic())
                self._reusable = isinstance(last, Ended) and last.reusable
            self._give_back(self._process, self._reusable)
