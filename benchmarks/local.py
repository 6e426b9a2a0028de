"""The local loop: `dev` and the command, in real processes and real time."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from subprocess import run as run_process
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from benchmarks.figure import Figure
from sursa_inbox_tools.simulator import Sursa, new_secret, post, sign
from sursa_inbox_tools.stack_lookup import FAKE_AWS
from tests.support import command

EVENTS, CARDS, IDLE_SECONDS = 2000, 5000, 15
CONSUMERS = """
from sursa_inbox import Consumer, Mirror
Consumer("app", late="skip").on("question.*")(lambda event, context: None)
Mirror("copy", "card").sync(lambda card_id, card: None)
"""


def _seconds(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _idle(stack: Any, name: str) -> Figure:
    time.sleep(3)
    before = _cpu_seconds(stack.process.pid)
    time.sleep(IDLE_SECONDS)
    share = (_cpu_seconds(stack.process.pid) - before) / IDLE_SECONDS
    return Figure(name, f"over {IDLE_SECONDS} s", share * 100, 3, "% of a core")


def _send(stack: Any, secret: str) -> None:
    """One at a time, as Sursa does, until the last is handled."""
    sursa = Sursa()
    for number in range(EVENTS):
        event = sursa.emit("question.unanswered", f"q{number}")
        body = json.dumps(event).encode()
        assert post(stack.url, sign([secret], event["id"], int(time.time()), body), body).status == 204
    for _ in range(EVENTS):
        stack.expect("done .* in app")


def _commands(stack: Any) -> Iterator[Figure]:
    def typical(work: Callable[[], object]) -> float:
        return median(_seconds(work) for _ in range(7))

    bare = [sys.executable, "-c", "import boto3; boto3.client('dynamodb', 'us-east-1')"]
    floor = typical(lambda: run_process(bare, env=os.environ | FAKE_AWS, check=True))
    for name, work, most in (
        ("--help", lambda: command.run("--help", check=True), 0.35),
        ("status", lambda: stack.run("status", check=True), 0.55),
    ):
        yield Figure(
            f"sursa-inbox {name}", f"a bare boto3 client takes {floor:.2f} s", typical(work), most, "s"
        )


def measure() -> Iterator[Figure]:
    secret = new_secret()
    with TemporaryDirectory() as folder, TemporaryDirectory() as bytecode, patch.dict(os.environ):
        # An installed wheel has its bytecode, whatever this shell says.
        os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=bytecode)
        Path(folder, "app.py").write_text(CONSUMERS)
        with command.dev(
            "--consumers", folder, "--cards", CARDS, env={"SURSA_WEBHOOK_SECRET": secret}
        ) as stack:
            yield _idle(stack, "dev, idle")
            yield from _commands(stack)
            rate = EVENTS / _seconds(lambda: _send(stack, secret))
            yield Figure(f"dev, {EVENTS:,} events", "each on its own object", rate, unit="a second", least=25)

            def sync() -> None:
                stack.run("sync", "copy", "--yes", "--detach", check=True)
                for _ in range(CARDS):
                    stack.expect("done .* in copy")

            yield Figure(
                f"dev, a mirror's first sync of {CARDS:,} cards",
                "at the default rate",
                _seconds(sync),
                300,
                "s",
            )
            yield _idle(stack, "dev, idle after all that")
