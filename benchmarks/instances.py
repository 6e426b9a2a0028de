"""One warm instance of a processor, which is given its messages as Lambda would: built, or in the model."""

import base64
import json
import os
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from threading import Condition
from typing import Any

from benchmarks import stand_in
from benchmarks.artifacts import HERE, Artifacts, Instance
from benchmarks.charges import rows_in
from benchmarks.model import consumer, modelled
from benchmarks.prices import megabytes
from benchmarks.prose import card_event
from sursa_inbox_tools.memory_aws import Refusal, lambda_event
from tests.acceptance.harness.processes import ROOT
from tests.support.pollers import BATCH

PATIENCE, STEP = 120, 0.02  # seconds

# A handler only leaves a mark for each event, and a line for each call.
JOURNAL = """
import os
journal = os.open(os.environ["JOURNAL"], os.O_WRONLY | os.O_APPEND)
def mark(events):
    os.write(journal, b"." * events + b"\\n")
"""
CONSUMER = "from sursa_inbox import Consumer\napp = Consumer({name!r}, late='skip')\n"
ONE = "@app.on('card.*')\ndef handle(event, context):\n    mark(1)\n"
MANY = "@app.batch('card.*', size={size})\ndef handle(batch):\n    mark(len(batch))\n"
RECIPE = "from usual_processor import processor_for\nhandle = processor_for(lambda event: mark(1))\n"

_cards = count()


@dataclass(frozen=True)
class Workload:
    name: str
    events: int  # in a turn, each of 1 KB and on a new card
    backlog: bool = False  # they come during a pause, and only what follows it is measured
    size: int | None = None
    consumers: int = 1

    @property
    def names(self) -> list[str]:
        return [f"app-{number}" for number in range(self.consumers)]


class Used(Counter[str]):
    def each(self, name: str) -> float:
        return self[name] / self["events"]

    def __str__(self) -> str:
        return (
            f"{self.each('ms'):.2f} ms, of which {self.each('ms_in_children'):.2f} in the consumers' processes, "
            f"{self.each('aws_calls'):.1f} AWS calls and {self.each('rows'):.1f} rows read"
        )


@dataclass
class Ours:
    world: Any
    workload: Workload
    used: Callable[[], Used]  # so far
    wait: Callable[[float], None]

    def turn(self, events: int) -> Used:
        world, [name, *_] = self.world, self.workload.names
        self.wait(0)
        if self.workload.backlog:
            world.cli("pause", name, "--yes")
        for _ in range(events):
            assert world.post(card_event(world, next(_cards), 1024)) == 204
        if self.workload.backlog:
            self._work_until(lambda: not world.notices.messages)
            world.cli("resume", name, "--yes")
        before = self.used()
        self._work_until(
            lambda: self.used()["handled"] - before["handled"] == events * self.workload.consumers
        )
        return Used(self.used() - before + Counter(events=events))

    def _work_until(self, done: Callable[[], bool]) -> None:
        world, start = self.world, self.world.aws.now()
        while world.aws.now() - start < PATIENCE:
            self.wait(0)
            for queue in (world.notices, world.wakes):
                if batch := queue.receive(BATCH):
                    world.invoke("Processor", lambda_event(queue, batch))
                    queue.delete(batch)
                    break
            else:
                if done():
                    return
                self.wait(STEP)
        raise TimeoutError(f"The processor did not finish its turn at {self.workload.name}.")


@dataclass
class Usual:
    world: Any
    invoke: Callable[[Any], Any]
    used: Callable[[], Used]

    def turn(self, events: int) -> Used:
        aws = self.world.aws
        url = aws.CreateQueue("usual.fifo", {"FifoQueue": "true", "VisibilityTimeout": "60"})["QueueUrl"]
        for _ in range(events):
            event = card_event(self.world, next(_cards), 1024)
            aws.SendMessage(url, json.dumps(event), event["object"]["id"])
        before = self.used()
        while batch := aws.queues[url].receive(BATCH):
            assert self.invoke(lambda_event(aws.queues[url], batch)) == {"batchItemFailures": []}
            aws.queues[url].delete(batch)
        used = Used(self.used() - before + Counter(events=events))
        assert used["handled"] == events
        return used


@contextmanager
def in_the_model(workload: Workload) -> Iterator[Ours]:
    with modelled() as world:
        world.start_timing()
        world.call_seconds = world.queue_delay = 0  # as on loopback
        apps = [consumer(world, name, 0, size=workload.size) for name in workload.names]

        def used() -> Used:
            return Used(ms=world.computed_ms, handled=sum(len(app.done) for app in apps))

        instance = Ours(world, workload, used, world.time.advance)
        instance.turn(10)
        yield instance


@contextmanager
def built(artifacts: Artifacts, workload: Workload) -> Iterator[tuple[Ours, Usual]]:
    """Both run on the layer's packages. AWS's stand-in is in this process, so its computing is not theirs."""
    folder = _write_functions(artifacts, workload)
    journal, path = folder / "journal", [folder, artifacts.layer]
    with modelled() as world, stand_in.serving((aws := LiveAws(world)).answer) as url:
        world.call_seconds = 0
        world.aws.CreateTable("idempotency", KeySchema=[{"AttributeName": "id"}])
        variables = world.template.variables() | {
            "AWS_ENDPOINT_URL": url,
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(megabytes(world.template, "Processor")),
            "AWS_LAMBDA_FUNCTION_NAME": "benchmark",
            "JOURNAL": str(journal),
        }

        def invoke(instance: Instance, payload: Any) -> Any:
            return instance.invoke(artifacts.payloads([payload]))["reply"]

        def used(instance: Instance) -> Used:
            own, *children = map(_computed_ms, instance.family)
            marks = journal.read_text()
            return Used(
                aws.counts,
                ms=own + sum(children),
                ms_in_children=sum(children),
                handled=marks.count("."),
                handler_calls=marks.count("\n"),
            )

        with (
            artifacts.start("processor", variables, path) as ours,
            artifacts.start("recipe", variables | {"INBOX_TABLE": "idempotency"}, path) as usual,
        ):
            here = world.invoke
            world.invoke = lambda name, event: (
                invoke(ours, event) if name == "Processor" else here(name, event)
            )
            yield (
                Ours(world, workload, lambda: used(ours), aws.wait),
                Usual(world, lambda event: invoke(usual, event), lambda: used(usual)),
            )


class LiveAws:
    """A world's AWS on the real clock, for requests from many threads."""

    def __init__(self, world: Any) -> None:
        self.world, self.counts, self._lock = world, Counter[str](), Condition()
        world.aws.long_poll = self._long_poll

    def wait(self, seconds: float) -> None:
        time.sleep(seconds)
        self.world.time.moment = datetime.now(UTC)

    def answer(self, operation: str, body: bytes) -> object:
        with self._lock:
            self.world.time.moment = datetime.now(UTC)
            self.counts["aws_calls"] += 1
            try:
                reply = self.world.aws.call(operation, json.loads(body, object_hook=_with_bytes))
            except Refusal as refusal:
                return {"__type": refusal.code, **refusal.fields}
            self.counts["rows"] += rows_in(reply)
            return reply

    def _long_poll(self, _queue: object, receive: Callable[[], list[Any]], seconds: float) -> list[Any]:
        end = time.monotonic() + seconds
        while not (messages := receive()) and time.monotonic() < end:
            self._lock.wait(STEP)
            self.world.time.moment = datetime.now(UTC)
        return messages


def _with_bytes(value: dict[str, Any]) -> dict[str, Any]:
    return {"B": base64.b64decode(value["B"])} if isinstance(value.get("B"), str) else value


def _write_functions(artifacts: Artifacts, workload: Workload) -> Path:
    folder = artifacts.scratch / "computing"
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "consumers").mkdir(parents=True)
    shutil.copy(ROOT / "functions/processor/processor.py", folder)
    shutil.copy(HERE / "baselines/usual/usual_processor.py", folder)
    (folder / "recipe.py").write_text(JOURNAL + RECIPE)
    (folder / "journal").touch()
    for number, name in enumerate(workload.names):
        source = JOURNAL + CONSUMER + (MANY if workload.size else ONE)
        (folder / f"consumers/c{number}.py").write_text(source.format(name=name, size=workload.size))
    return folder


def _computed_ms(pid: int) -> float:
    """User and system time, with that of the process's children that have ended."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) * 1000 / os.sysconf("SC_CLK_TCK")
