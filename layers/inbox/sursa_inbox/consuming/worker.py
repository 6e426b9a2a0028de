"""The user's code runs in a child process, because only a process can really be stopped.

A signal can be caught, and leaves the handler's threads running. The child stays up between calls, so that
connections made at import stay warm; it is replaced after a timeout or a crash.
"""

import logging
import os
import signal
import subprocess
import sys
from contextlib import suppress
from datetime import timedelta
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from sursa_inbox import clock
from sursa_inbox.consuming.calls import Call, Catalog, Failed, Reply

IMPORT_SECONDS = 20  # for each module
RETRY_IMPORTS_AFTER = timedelta(minutes=5)  # a module may have failed for a passing reason

_START = "from sursa_inbox.consuming.worker import serve; serve()"


class _Lost(Exception):
    def __init__(self, failure: Failed) -> None:
        self.failure = failure


class Worker:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self._child: tuple[subprocess.Popen[bytes], Any] | None = None
        self._catalog = Catalog()
        self._loaded_at = clock.now()
        self._fatal: dict[str, Failed] = {}  # modules whose import hangs or kills the process

    def catalog(self) -> Catalog:
        if self._catalog.broken and clock.now() - self._loaded_at > RETRY_IMPORTS_AFTER:
            self.reload()
        if self._child and self._child[0].poll() is not None:
            self.stop()
        while self._child is None:
            self._start()
        return self._catalog

    def call(self, call: Call) -> Reply:
        if self._child is None:
            self.catalog()
        try:
            reply: Reply = self._exchange(call, call.timeout)
        except _Lost as lost:
            return lost.failure
        return reply

    def reload(self) -> None:
        self.stop()
        self._fatal, self._loaded_at = {}, clock.now()

    def stop(self) -> int | None:
        """End the child and all that it started. Returns its exit code."""
        if self._child is None:
            return None
        (process, pipe), self._child = self._child, None
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        pipe.close()
        return process.wait()

    def _start(self) -> None:
        ours, theirs = Pipe()
        process = subprocess.Popen(
            [sys.executable, "-uBPc", _START, str(theirs.fileno()), str(self.folder)],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            stdin=subprocess.DEVNULL,
            stdout=2,  # Lambda logs both streams, and some emulators keep standard output for themselves
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
        theirs.close()
        self._child = process, ours
        module = None
        try:
            message = self._exchange(self._fatal, IMPORT_SECONDS)
            while isinstance(message, str):
                module = message
                message = self._exchange(None, IMPORT_SECONDS)
            self._catalog = message
        except _Lost as lost:
            if module is None:
                raise RuntimeError(f"The consumers' process did not start: {lost.failure.cause}") from None
            self._fatal[module] = lost.failure

    def _exchange(self, message: object, seconds: float) -> Any:
        assert self._child is not None
        pipe = self._child[1]
        try:
            if message is not None:
                pipe.send(message)
            if pipe.poll(seconds):
                return pipe.recv()
        except (EOFError, OSError):
            died = f"its process ended with code {self.stop()}"
            raise _Lost(Failed(died, f"It crashed or ran out of memory: {died}.")) from None
        self.stop()
        advice = "Set timeouts on its network calls, or raise the consumer's `timeout`."
        raise _Lost(
            Failed(f"stopped after {seconds:g} s", f"It was stopped after {seconds:g} s. {advice}", True)
        )


def serve() -> None:
    """The child's main loop."""
    from sursa_inbox.consuming.registry import Registry

    pipe = Connection(int(sys.argv[1]))
    os.set_inheritable(pipe.fileno(), False)  # or a handler's own child would hide this process's death
    logging.basicConfig()
    with suppress(EOFError, OSError):
        registry = Registry.load(Path(sys.argv[2]), pipe.recv(), pipe.send)
        pipe.send(registry.catalog())
        while True:
            pipe.send(registry.call(pipe.recv()))
    os._exit(0)  # the parent is gone; do not wait for threads that a consumer started
