"""The installed command, in a process of its own."""

import os
import queue
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

COMMAND = str(Path(sys.executable).parent / "sursa-inbox")


def run(*arguments, env=None, **options):
    environment = os.environ | (env or {})
    command = [COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment, **options)


class Dev:
    def __init__(self, process):
        self.process, self.seen = process, []
        self._lines = queue.Queue()
        Thread(target=lambda: [self._lines.put(line) for line in process.stdout], daemon=True).start()
        self.url, self.port = self.expect(r"Ready on (http://127.0.0.1:(\d+)/sursa)").groups()

    def expect(self, pattern):
        """Read on to the next line that matches."""
        while True:
            try:
                self.seen.append(self._lines.get(timeout=40))
            except queue.Empty:
                raise AssertionError(f"no line matched {pattern!r}:\n{''.join(self.seen)}") from None
            if match := re.search(pattern, self.seen[-1]):
                return match

    def type(self, line):
        self.process.stdin.write(f"{line}\n")
        self.process.stdin.flush()

    def run(self, *arguments, **options):
        return run(*arguments, "--local", self.port, **options)


@contextmanager
def dev(*arguments, env=None, cwd=None):
    command = [COMMAND, "dev", "--port", "0", *map(str, arguments)]
    pipes = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "stdin": subprocess.PIPE,
        "text": True,
        "cwd": cwd,
    }
    with subprocess.Popen(command, env=os.environ | (env or {}), **pipes) as process:
        try:
            yield Dev(process)
        finally:
            process.terminate()
            try:
                code = process.wait(30)
            finally:
                process.kill()
    assert code == 0
