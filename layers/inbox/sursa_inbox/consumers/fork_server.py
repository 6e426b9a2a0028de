"""A small process from which every consumer's process is forked, so that they share the memory of its imports.

The processor cannot fork them itself: it has threads, open connections, and secrets that consumers do not get.
This server has none of those, and runs no user code. It needs no /dev/shm, which Lambda lacks.
"""

import gc
import os
import signal
import socket
import struct
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from threading import Lock

_START = "from sursa_inbox.consumers.fork_server import serve; serve()"
IS_FORKED = "INBOX_IN_FORK_SERVER"  # a variable, which the server and all that it starts have
_NOT_INSTRUMENTED = "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS"
_NUMBER = struct.Struct("i")  # a request is the pid to stop, or 0 with the descriptor for a new process


class ForkServer:
    """The processor's side. Any thread may use it."""

    def __init__(self, folder: Path, *, shares_input: bool = False) -> None:
        self._lock = Lock()
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(None)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-BPc", _START, str(theirs.fileno()), str(folder)],
                env=_environment(),
                stdin=None if shares_input else subprocess.DEVNULL,
                stdout=2,  # Lambda logs both streams, and some emulators keep standard output for themselves
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.pid = self._process.pid

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def fork(self, descriptor: int) -> int:
        """The pid of a new process that talks through the descriptor. Raises OSError if there is none."""
        if (pid := self._ask(0, descriptor)) < 0:
            raise OSError(-pid, os.strerror(-pid))
        return pid

    def stop(self, pid: int) -> int | None:
        """End a process and all that it started, once. Returns its exit code, unless the server is gone."""
        try:
            return self._ask(pid)
        except OSError:
            _kill(pid)
            return None

    def close(self) -> None:
        """The server ends its processes, and then itself."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        self._process.wait()
        with self._lock:
            self._socket.close()

    def _ask(self, pid: int, *descriptors: int) -> int:
        with self._lock:
            if descriptors:
                socket.send_fds(self._socket, [_NUMBER.pack(pid)], descriptors)
            else:
                self._socket.sendall(_NUMBER.pack(pid))
            if not (answer := self._socket.recv(_NUMBER.size)):
                raise ConnectionError("The fork server has ended.")
            return int(_NUMBER.unpack(answer)[0])


def _environment() -> dict[str, str]:
    """A layer's `sitecustomize` runs in the server too, and OpenTelemetry's would import the function's handler."""
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        IS_FORKED: "1",
        _NOT_INSTRUMENTED: f"{os.environ.get(_NOT_INSTRUMENTED, '')},aws-lambda".lstrip(","),
    }


def serve() -> None:
    """The server's side. A process is reaped only on request, so its pid is not reused while anyone knows it."""
    gc.disable()
    from sursa_inbox.consumers import child, mirror  # noqa: F401 (imported here once, for every fork)
    from sursa_inbox.consumers.cpus import use_every_cpu
    from sursa_inbox.consumers.sharing import share

    use_every_cpu()
    share(folder := Path(sys.argv[2]))
    gc.freeze()  # or each fork's first collection would copy the pages that hold these objects
    gc.enable()
    control = socket.socket(fileno=int(sys.argv[1]))
    children: set[int] = set()

    def fork(descriptor: int) -> int:
        try:
            if (pid := os.fork()) == 0:
                try:
                    control.close()
                    os.setpgid(0, 0)
                    child.run(descriptor, folder)
                finally:
                    os._exit(1)  # no traceback, which may quote an event, and no wait for the user's threads
        except OSError as error:
            return -(error.errno or 1)
        finally:
            os.close(descriptor)
        children.add(pid)
        return pid

    def stop(pid: int) -> int:
        children.remove(pid)
        os.kill(pid, signal.SIGKILL)  # it may have no group of its own yet
        _kill(pid)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    with suppress(ConnectionError):
        while (request := socket.recv_fds(control, _NUMBER.size, 1))[0]:
            (pid,) = _NUMBER.unpack(request[0])
            control.sendall(_NUMBER.pack(stop(pid) if pid else fork(request[1][0])))
    for pid in list(children):
        stop(pid)
    os._exit(0)


def _kill(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS raises the second for a group of zombies
        os.killpg(group, signal.SIGKILL)
