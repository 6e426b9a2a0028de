"""One process of a consumer, as the processor sees it. One thread at a time uses it, but any may `send`."""

import math
import time
from contextlib import suppress
from datetime import datetime
from multiprocessing import Pipe
from threading import Lock
from typing import Any

from sursa_inbox.consumers.calls import Failed
from sursa_inbox.consumers.fork_server import ForkServer
from sursa_inbox.consumers.modules import Imported

GROWING_SECONDS = 3  # for so long, a first import is expected to take more memory than it has yet
SLOW_IMPORT = (
    "Set timeouts on the network calls that it makes at import, move slow set-up into the handler, "
    "or raise the parameter ProcessorMemory, which gives it more CPU."
)


class Process:
    def __init__(self, server: ForkServer, module: str, consumer: str | None, sound_at: datetime) -> None:
        self.module = module
        self.consumer = consumer  # None until one of the module's consumers takes it
        self.sound_at = sound_at  # its start, or its last success
        self.imported = False
        self.used = False  # a call has ended in it
        self._created = time.monotonic()
        self.pid = 0
        self._server = server
        self._pipe: Any = None
        self._sending = Lock()  # a descriptor that is closed during a write may become another process's

    @property
    def growing(self) -> bool:
        """Whether it is about to take more memory: for its import, or for the clients that a first call makes."""
        if self.consumer:
            return not self.used
        return not self.imported and time.monotonic() - self._created < GROWING_SECONDS

    def serves(self, consumer: str, module: str) -> bool:
        return self.consumer == consumer if self.consumer else self.module == module

    def load(self, seconds: float) -> Imported:
        """Fork, and import the module. Returns what it declares, or why that failed."""
        try:
            self._pipe, theirs = Pipe()
            with theirs:
                self.pid = self._server.fork(theirs.fileno())
        except OSError as error:
            return Failed(f"its process did not start: {error}", f"Its process did not start: {error}")
        self.send(self.module)
        # Counted in steps, because the clock runs on while Lambda freezes an instance between invocations.
        steps = math.ceil(seconds)
        for _ in range(steps):
            if (result := self.receive(seconds / steps)) is not None:
                imported: Imported = result
                self.imported = True
                return imported
        slow = f"Its import took more than the limit of {seconds:g} s. {SLOW_IMPORT}"
        return Failed(slow, slow, timed_out=True)

    def send(self, message: object) -> None:
        with self._sending, suppress(OSError):  # `receive` reports its death
            self._pipe.send(message)

    def receive(self, seconds: float) -> Any:
        """Its next message, a `Failed` if it has died, or None if nothing comes in that time."""
        try:
            return self._pipe.recv() if self._pipe.poll(max(seconds, 0)) else None
        except (EOFError, OSError):
            code = self.stop()
            died = "its process ended" + ("" if code is None else f" with code {code}")
            return Failed(died, f"It crashed or ran out of memory: {died}.", process_lost=True)

    def stop(self) -> int | None:
        """End it and all that it started. Returns its exit code."""
        pid, self.pid = self.pid, 0
        code = self._server.stop(pid) if pid else None
        if self._pipe is not None:
            with self._sending:  # its death has ended any write
                self._pipe.close()
        return code
