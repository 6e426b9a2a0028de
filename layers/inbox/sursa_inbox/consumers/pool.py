"""Each consumer runs in processes of its own, each with one call at a time.

Only a process can really be stopped: a signal can be caught, and leaves the handler's threads running. And what
one consumer leaks or breaks stays away from the others. A process stays up between calls, so that connections
made at import stay warm.
"""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from threading import Condition, Thread

from sursa_inbox import clock
from sursa_inbox.consumers.budget import Budget
from sursa_inbox.consumers.build import build_digest
from sursa_inbox.consumers.calls import LONGEST_REPORT, BatchCall, Call, Catalog, Failed, FailureReport
from sursa_inbox.consumers.fork_server import ForkServer
from sursa_inbox.consumers.modules import Imported, combine, find_modules
from sursa_inbox.consumers.process import GROWING_SECONDS, Process
from sursa_inbox.consumers.runner import REPORT_SECONDS, ProcessRunner

IMPORT_SECONDS = 90  # for each module
FIRST_WAIT_SECONDS = 5  # after which the consumers that have loaded go ahead without the rest
RETRY_IMPORT_AFTER = timedelta(minutes=5)  # a module may have failed for a passing reason
RETRY_REIMPORT_AFTER = timedelta(seconds=15)  # one that has imported here before surely has


class ProcessPool:
    def __init__(
        self, folder: Path, *, import_seconds: float = IMPORT_SECONDS, shares_input: bool = False
    ) -> None:
        self.folder = folder.resolve()
        self._new_server = partial(ForkServer, self.folder, shares_input=shares_input)
        self._server = self._new_server()  # first, so that it starts up while the processor does
        self._import_seconds = import_seconds
        self._identity = Catalog(build=build_digest(self.folder), loaded_at=clock.now())
        self._changed = Condition()  # guards all that follows
        self._imports: dict[str, Imported | None] = dict.fromkeys(find_modules(self.folder))
        self._to_import = dict.fromkeys(self._imports, clock.now())
        self._importing: set[str] = set()
        self._has_imported: set[str] = set()
        self._no_more_until: dict[str, datetime] = {}  # by consumer, after a further process failed to import
        self._starting: list[Process] = []
        self._idle: list[Process] = []  # the longest idle comes first
        self._busy: list[Process] = []
        self._waiting: Counter[str] = Counter()
        self._without_process: dict[str, tuple[str, datetime | None]] = {}  # consumers that wait for room
        self._budget = Budget()
        self._first_wait_ends: float | None = None
        self._closed = False
        self._update_catalog()
        with self._changed:
            self._import_due_modules()

    def catalog(self, *, complete: bool = False) -> Catalog:
        with self._changed:
            self._import_due_modules()
            self._first_wait_ends = self._first_wait_ends or time.monotonic() + FIRST_WAIT_SECONDS
            seconds = None if complete else self._first_wait_ends - time.monotonic()
            self._changed.wait_for(lambda: not self._importing or self._closed, seconds)
            return self._catalog

    def reserve(
        self, consumer: str, seconds: float, *, failed_at: datetime | None = None
    ) -> ProcessRunner | None:
        ends = time.monotonic() + seconds
        with self._changed:
            self._import_due_modules()
            self._waiting[consumer] += 1
            try:
                while not self._closed and (spec := self._catalog.specs.get(consumer)):
                    if process := self._take_idle(consumer, spec.module, failed_at):
                        return ProcessRunner(process, self._give_back)
                    self._start_another(consumer, spec.module, failed_at)
                    if (left := ends - time.monotonic()) <= 0:
                        break
                    self._changed.wait(left)
                return None
            finally:
                self._waiting[consumer] -= 1
                if not self._waiting[consumer]:
                    self._without_process.pop(consumer, None)
                    self._start_first_processes()

    def report_failure(self, call: Call | BatchCall, failure: Failed) -> None:
        if not self._has_failure_hook(call.consumer):
            return
        with suppress(OSError, RuntimeError):  # the instance has no process or thread left to give
            if runner := self.reserve(call.consumer, LONGEST_REPORT - REPORT_SECONDS, failed_at=clock.now()):
                runner.report(FailureReport(call, failure))

    def close(self) -> None:
        """End every process for good. A call in progress fails."""
        with self._changed:
            self._closed = True
            while self._idle:
                self._idle.pop().stop()
            self._changed.notify_all()
        self._server.close()

    def _has_failure_hook(self, consumer: str) -> bool:
        with self._changed:
            declared = [
                each for found in self._imports.values() if isinstance(found, tuple) for each in found
            ]
        return any(each.has_failure_hook for each in declared if each.spec.name == consumer)

    def _take_idle(self, consumer: str, module: str, failed_at: datetime | None) -> Process | None:
        own = [each for each in self._idle if each.serves(consumer, module)]
        for process in sorted(own, key=lambda each: each.sound_at, reverse=True):
            if failed_at and process.sound_at <= failed_at:
                self._stop_idle(process)  # the caller starts another in its place
                break
            if process.receive(0) is not None:  # it died while idle, which is no event's fault
                self._stop_idle(process)
                continue
            # One from the first imports has had no room set aside for what its first call adds.
            if not process.consumer and not self._budget.fits(module, self._all(), self._server.pid):
                self._stop_idle(process)
                break
            self._idle.remove(process)
            self._busy.append(process)
            process.consumer = consumer
            return process
        return None

    def _give_back(self, process: Process, reusable: bool) -> None:
        if not reusable:
            process.stop()
        with self._changed:
            self._busy.remove(process)
            process.used = True
            self._keep(process, reusable)

    def _keep(self, process: Process, wanted: bool) -> None:
        if wanted and not self._closed:
            self._idle.append(process)
        else:
            process.stop()
        self._start_first_processes()
        self._changed.notify_all()

    def _stop_idle(self, process: Process) -> None:
        self._idle.remove(process)
        process.stop()

    def _start_another(self, consumer: str, module: str, failed_at: datetime | None) -> None:
        if sum(each.consumer == consumer for each in self._starting) >= self._waiting[consumer]:
            return
        if not any(each.consumer == consumer for each in self._all()):
            if consumer not in self._without_process:
                self._without_process[consumer] = (module, failed_at)
                self._start_first_processes()
        elif self._without_process or (now := clock.now()) < self._no_more_until.get(consumer, now):
            return
        elif self._make_room(module, essential=False):
            self._start(consumer, module, failed_at)

    def _start_first_processes(self) -> None:
        """In the order in which they were asked for, as far as there is room."""
        for consumer, (module, failed_at) in list(self._without_process.items()):
            if self._closed or not self._make_room(module, essential=True):
                return
            del self._without_process[consumer]
            self._start(consumer, module, failed_at)

    def _start(self, consumer: str, module: str, failed_at: datetime | None) -> None:
        # The failure may be dated by another machine, whose clock is ahead.
        started = max(clock.now(), failed_at + timedelta.resolution) if failed_at else clock.now()
        process = self._add(module, consumer, started)
        try:
            Thread(target=self._load, args=(process,), daemon=True).start()
        except RuntimeError:  # no thread is left, so the caller waits as it would for memory
            self._starting.remove(process)

    def _import_due_modules(self) -> None:
        for module in [module for module, due in self._to_import.items() if due <= clock.now()]:
            del self._to_import[module]
            self._importing.add(module)
            Thread(target=self._import_module, args=(module,), daemon=True).start()

    def _import_module(self, module: str) -> None:
        with self._changed:
            while not self._closed and not self._make_room(
                module, essential=not any(each.growing for each in self._starting)
            ):
                self._changed.wait(GROWING_SECONDS / 10)
            if self._closed:
                return
            process = self._add(module, None, clock.now())
        self._load(process)

    def _add(self, module: str, consumer: str | None, started: datetime) -> Process:
        if not self._server.running:  # the kernel may pick it when memory runs out
            self._server.close()
            self._server = self._new_server()
        self._starting.append(process := Process(self._server, module, consumer, started))
        return process

    def _load(self, process: Process) -> None:
        result, module, consumer = process.load(self._import_seconds), process.module, process.consumer
        with self._changed:
            self._starting.remove(process)
            if consumer is None:
                self._importing.remove(module)
            if not isinstance(result, Failed):
                self._imports[module] = result
                self._has_imported.add(module)
                self._to_import.pop(module, None)
            elif consumer and any(each.consumer == consumer for each in self._idle + self._busy):
                # Perhaps it takes a lock or a port at import. It goes on with the processes that it has.
                self._no_more_until[consumer] = clock.now() + RETRY_IMPORT_AFTER
            else:
                self._imports[module] = result
                pause = RETRY_REIMPORT_AFTER if module in self._has_imported else RETRY_IMPORT_AFTER
                if module not in self._importing:
                    self._to_import[module] = clock.now() + pause
            self._update_catalog()
            self._keep(process, wanted=not isinstance(result, Failed) and bool(result))

    def _update_catalog(self) -> None:
        identity = self._identity
        self._catalog = replace(combine(self._imports), build=identity.build, loaded_at=identity.loaded_at)

    def _make_room(self, module: str, *, essential: bool) -> bool:
        """Stop idle processes until another fits. A consumer's only one gives way only to an essential one."""
        while not self._budget.fits(module, self._all(), self._server.pid):
            counts = Counter(each.consumer or each.module for each in self._all())
            # One that was started for a caller who still waits must have its turn, or none might.
            idle = [each for each in self._idle if each.used or not self._waiting[each.consumer or ""]]
            spare = [each for each in idle if counts[each.consumer or each.module] > 1]
            if not (candidates := spare or (idle if essential else [])):
                return not self._all()  # then waiting would free nothing
            self._stop_idle(candidates[0])
        return True

    def _all(self) -> list[Process]:
        return self._starting + self._idle + self._busy
