"""The consumers' processes under `dev`: reloaded when a file changes, and with their errors shown in full."""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from threading import Lock

from sursa_inbox.consumers.calls import (
    Answer,
    BatchCall,
    Call,
    Catalog,
    Done,
    Failed,
    GaveUp,
    Question,
    Reply,
    Runner,
)
from sursa_inbox.consumers.pool import ProcessPool
from sursa_inbox_tools.dev import debugging
from sursa_inbox_tools.dev.changes import Changes
from sursa_inbox_tools.dev.narrator import line
from sursa_inbox_tools.doctor.project import passed_over_note
from sursa_inbox_tools.terminal import plain_lines
from sursa_inbox_tools.typos import typo_warning

INDENT = " " * 20


class WatchedPool:
    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self._folder = folder
        self._say = say
        self._lock = Lock()
        self._changes = Changes(folder)
        self._pool = self._new_pool()
        self._calls = Counter({self._pool: 0})  # a pool with the old code stays until its calls have ended
        self._reported: Catalog | None = None
        self._closed = False
        self._errors: dict[tuple[str, str], str] = {}  # by consumer and event, until the outcome is logged

    def _new_pool(self) -> ProcessPool:
        return ProcessPool(self._folder)

    def take_error(self, consumer: str, event_id: str) -> str | None:
        """The message with which its last call failed. The log leaves it out."""
        message = self._errors.pop((consumer, event_id), None)
        if message and "BdbQuit" in message and not isinstance(self, DebuggedPool):
            message += f"\n{debugging.HOW}"
        return plain_lines(message, INDENT) if message else None

    def report_failure(self, call: Call | BatchCall, failure: Failed) -> None:
        self._pool.report_failure(call, failure)

    def catalog(self, *, complete: bool = False) -> Catalog:
        while True:
            catalog = (pool := self._pool).catalog(complete=complete)
            if pool is self._pool:
                # Undoing an edit brings back an earlier build, which must count as a new one.
                return replace(catalog, build=f"{catalog.build} {catalog.loaded_at}")

    def reserve(self, consumer: str, seconds: float, *, failed_at: datetime | None = None) -> Runner | None:
        with self._lock:
            pool = self._pool
            self._calls[pool] += 1
        with ExitStack() as unless_reserved:
            unless_reserved.callback(self._call_ended, pool)
            if (runner := pool.reserve(consumer, seconds, failed_at=failed_at)) is None:
                return None
            note_error = partial(self._note_error, pool.catalog().specs[consumer].label)
            return _WatchedRunner(runner, note_error, unless_reserved.pop_all().close)

    def refresh(self) -> bool:
        """Reload if a file has changed. True if there is news of the consumers, which it then prints."""
        changed = self._changes.happened()
        with self._lock:
            if changed and not self._closed:
                self._pool = self._new_pool()
                self._calls[self._pool] = 0
                self._close_unused()
        if (catalog := self.catalog()) == self._reported or self._closed:
            return False
        self._reported = catalog
        names = (f"{spec.label} ({', '.join(spec.all_masks)})" for spec in catalog.specs.values())
        self._say(line("consumers", "; ".join(names) or "none"))
        if note := passed_over_note(self._folder):
            self._say(line("files", note))
        for spec in catalog.specs.values():
            for warning in filter(None, map(typo_warning, spec.all_masks)):
                self._say(line("warning", f"{spec.label}: {warning}"))
        for module in catalog.loading:
            self._say(line("loading", f"{module} is slow to import; its events are kept meanwhile"))
        for module, failure in catalog.broken.items():
            self._say(line("broken", f"{module} does not import; its events are kept until it does"))
            self._say(plain_lines(failure.message, INDENT))
        return True

    def close(self) -> None:
        self._changes.close()
        with self._lock:
            self._closed = True
            for pool in self._calls:
                pool.close()

    def _note_error(self, consumer: str, body: bytes, message: str) -> None:
        self._errors[consumer, json.loads(body)["id"]] = message

    def _call_ended(self, pool: ProcessPool) -> None:
        with self._lock:
            self._calls[pool] -= 1
            self._close_unused()

    def _close_unused(self) -> None:
        for pool in [pool for pool, calls in self._calls.items() if not calls and pool is not self._pool]:
            del self._calls[pool]
            pool.close()


class DebuggedPool(WatchedPool):
    """Its calls have the terminal, and so run one at a time, and take as long as they like."""

    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        super().__init__(folder, say)
        self._terminal = Lock()

    def _new_pool(self) -> ProcessPool:
        return ProcessPool(self._folder, import_seconds=debugging.CALL_SECONDS, shares_input=True)

    def catalog(self, *, complete: bool = False) -> Catalog:
        found = super().catalog(complete=complete)
        return replace(
            found,
            specs={name: replace(spec, timeout=debugging.CALL_SECONDS) for name, spec in found.specs.items()},
        )

    def reserve(self, consumer: str, seconds: float, *, failed_at: datetime | None = None) -> Runner | None:
        if not self._terminal.acquire(timeout=seconds):
            return None
        return super().reserve(consumer, seconds, failed_at=failed_at)

    def _call_ended(self, pool: ProcessPool) -> None:
        self._terminal.release()
        super()._call_ended(pool)


class _WatchedRunner:
    def __init__(
        self, runner: Runner, note_error: Callable[[bytes, str], None], ended: Callable[[], None]
    ) -> None:
        self._runner, self._note_error = runner, note_error
        self._bodies: list[bytes] = []
        self._ended: Callable[[], None] | None = ended

    def start(self, call: Call | BatchCall) -> None:
        self._bodies = [call.body] if isinstance(call, Call) else [item.body for item in call.items]
        self._runner.start(call)

    def wait(self, seconds: float) -> Reply | Question | None:
        reply = self._runner.wait(seconds)
        failures = reply.failures if isinstance(reply, Done) else {0: reply} if len(self._bodies) == 1 else {}
        for place, failure in failures.items():
            if isinstance(failure, Failed | GaveUp):
                self._note_error(
                    self._bodies[place], failure.message if isinstance(failure, Failed) else failure.reason
                )
        return reply

    def answer(self, result: Answer) -> None:
        self._runner.answer(result)

    def release(self) -> None:
        self._runner.release()
        ended, self._ended = self._ended, None
        if ended:
            ended()
