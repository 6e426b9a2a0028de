"""The user's code runs in a child process, because only a process can really be stopped.

A signal can be caught, and leaves the handler's threads running. The child stays up between calls, so that
connections made at import stay warm; it is replaced after a timeout or a crash.
"""

import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from datetime import timedelta
from io import TextIOWrapper
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Lock
from typing import Any, cast

from sursa_inbox import clock
from sursa_inbox.consumers.calls import Call, Catalog, Failed, ReadObject, ReadRequest, ReadResult, Reply

IMPORT_SECONDS = 20  # for each module; halved by each that hangs, so that together they leave time to work
RETRY_IMPORTS_AFTER = timedelta(minutes=5)  # a module may have failed for a passing reason

_START = "from sursa_inbox.consumers.worker import serve; serve()"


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
        self._sound: set[str] = set()  # modules whose import has ended
        self._closed = False

    def catalog(self) -> Catalog:
        if self._catalog.broken and clock.now() - self._loaded_at > RETRY_IMPORTS_AFTER:
            self.reload()
        if self._child and self._child[0].poll() is not None:
            self.stop()
        while self._child is None:
            self._start()
        return self._catalog

    def call(self, call: Call, ask: ReadObject) -> Reply:
        if self._child is None:
            self.catalog()
        ends = time.monotonic() + call.timeout
        try:
            reply: Reply | ReadRequest = self._exchange(call, call.timeout)
            while isinstance(reply, ReadRequest):
                answer = ask(reply)
                reply = self._exchange([answer], call.timeout, used=call.timeout - (ends - time.monotonic()))
        except _Lost as lost:
            return lost.failure
        except BaseException:
            self.stop()  # it is still inside the handler
            raise
        return reply

    def reload(self) -> None:
        self.stop()
        self._fatal, self._sound, self._loaded_at = {}, set(), clock.now()

    def close(self) -> None:
        """Stop for good. Another thread may call this."""
        self._closed = True
        if child := self._child:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child[0].pid, signal.SIGKILL)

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
        if self._closed:
            raise RuntimeError("The consumers' process has been closed.")
        ours, theirs = Pipe()
        process = subprocess.Popen(
            [sys.executable, "-BPc", _START, str(theirs.fileno()), str(self.folder)],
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
                hangs = 0 if module in self._sound else sum(each.timed_out for each in self._fatal.values())
                message = self._exchange(None, max(IMPORT_SECONDS / 2**hangs, 1))
                self._sound.add(module)
            self._catalog = message
        except _Lost as lost:
            if module is None:
                raise RuntimeError(f"The consumers' process did not start: {lost.failure.cause}") from None
            self._fatal[module] = lost.failure

    def _exchange(self, message: object, seconds: float, used: float = 0) -> Any:
        assert self._child is not None
        pipe = self._child[1]
        try:
            if message is not None:
                pipe.send(message)
            if used < seconds and pipe.poll(seconds - used):
                return pipe.recv()
        except (EOFError, OSError):
            died = f"its process ended with code {self.stop()}"
            raise _Lost(Failed(died, f"It crashed or ran out of memory: {died}.")) from None
        self.stop()
        advice = "Set timeouts on its network calls, or raise the consumer's `timeout`."
        raise _Lost(
            Failed(f"stopped after {seconds:g} s", f"It was stopped after {seconds:g} s. {advice}", True)
        )


class _Line:
    """The child's way to the parent during one call, shared by the handler's threads."""

    def __init__(self, pipe: Any) -> None:
        self._pipe = pipe
        self._lock = Lock()

    def ask(self, question: ReadRequest) -> ReadResult:
        with self._lock:
            if self._pipe is None:
                return Failed("", "`context.current()` works only until its handler returns.")
            self._pipe.send(question)
            answer: ReadResult = self._pipe.recv()[0]
            return answer

    def close(self) -> None:
        with self._lock:
            self._pipe = None


def serve() -> None:
    """The child's main loop."""
    from sursa_inbox.consumers.registry import Registry

    pipe = Connection(int(sys.argv[1]))
    os.set_inheritable(pipe.fileno(), False)  # or a handler's own child would hide this process's death
    logging.basicConfig()
    for stream in (sys.stdout, sys.stderr):  # whole lines, so that the parent's never land inside one
        cast(TextIOWrapper, stream).reconfigure(line_buffering=True, write_through=False)
    with suppress(EOFError, OSError):
        registry = Registry.load(Path(sys.argv[2]), pipe.recv(), pipe.send)
        pipe.send(registry.catalog())
        while True:
            line = _Line(pipe)
            reply = registry.call(pipe.recv(), line.ask)
            line.close()
            sys.stdout.flush()
            pipe.send(reply)
    os._exit(0)  # the parent is gone; do not wait for threads that a consumer started
