"""The processor's cold start, taking turns with that of release 0.1.0, and its memory with ten consumers."""

import json
import platform
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from uuid import uuid4

from benchmarks.artifacts import Artifacts, Instance
from benchmarks.figure import Figure
from benchmarks.prices import megabytes
from sursa_inbox.aws.clients import Clients
from sursa_inbox.consumers.memory import MB, memory_of
from sursa_inbox.model.keys import object_key
from sursa_inbox.model.messages import Notice
from sursa_inbox_tools.dev import servers
from sursa_inbox_tools.dev.functions import api_request, queue_batch
from sursa_inbox_tools.dev.template import Template
from sursa_inbox_tools.simulator import Sursa, new_secret, sign
from tests.acceptance.harness.processes import ROOT, tool
from tests.acceptance.harness.project import Project

RELEASE = "14737ca"
COLD_STARTS, HEAVY_STARTS = 15, 5
HEAVY = "openai"
CONSUMER = """
import os, time
from sursa_inbox import Consumer
{setup}

@Consumer("{name}", late="skip").on("card.*")
def handle(event, context):
    with open(os.environ["JOURNAL"], "a") as journal:
        print(time.time(), file=journal)
"""
BOTO3 = "import boto3\nclient = boto3.client('dynamodb')"
SECRET = new_secret()

_sursa = Sursa()


@dataclass(frozen=True)
class Stack:
    artifacts: Artifacts
    variables: dict[str, str]
    receiver: Instance

    def new_event(self) -> Path:
        """Deliver an event on a new card, and return the file with the processor's payload."""
        event = _sursa.emit("card.updated", card := uuid4().hex)
        body = json.dumps(event | {"sequence": 1})
        headers = sign([SECRET], event["id"], int(time.time()), body.encode())
        self.receiver.invoke(self.artifacts.payloads([api_request(headers, body)]))
        Path(self.variables["JOURNAL"]).write_text("")
        return self.artifacts.payloads([queue_batch([Notice(object_key("card", card)).body])])

    def calls(self) -> list[float]:
        """When each handler ran on the last event."""
        return list(map(float, Path(self.variables["JOURNAL"]).read_text().split()))

    def cold_start(self, function: str) -> float:
        payload, started = self.new_event(), time.time()
        with self.artifacts.start(function, self.variables) as instance:
            instance.invoke(payload)
        (called,) = self.calls()
        return called - started

    def megabytes(self, function: str) -> float:
        with self.artifacts.start(function, self.variables) as instance:
            instance.invoke(self.artifacts.payloads([{"describe": True}]))
            instance.invoke(self.new_event())
            assert len(self.calls()) == 10, "Not every consumer ran."
            return sum(map(memory_of, instance.family)) / MB


def measure(artifacts: Artifacts) -> Iterator[Figure]:
    _add_functions(artifacts)
    _add_heavy_functions(artifacts)
    with (
        servers.serving(servers.aws(lambda *_: None, lambda _: None)) as url,
        _stack(artifacts, url, "receiver") as new,
        _stack(artifacts, url, "old_receiver") as old,
    ):
        turns = [
            (new.cold_start("one_consumer"), old.cold_start("old_processor")) for _ in range(COLD_STARTS)
        ]
        ours, theirs = (median(seconds) * 1000 for seconds in zip(*turns, strict=True))
        times = f"{ours:.0f} ms and {theirs:.0f} ms"
        yield Figure("Processor's cold start against 0.1.0", times, ours / theirs, 1)
        turns = [(new.cold_start("heavy"), new.cold_start("heavy_source")) for _ in range(HEAVY_STARTS)]
        ours, theirs = (median(seconds) * 1000 for seconds in zip(*turns, strict=True))
        times = f"{ours:.0f} ms and {theirs:.0f} ms"
        yield Figure(f"Cold start with {HEAVY}, against SAM's own build", times, ours / theirs, 0.5)
        small = new.megabytes("ten_consumers")
        heavy = f"{new.megabytes('ten_with_boto3'):.0f} MB if each makes a boto3 client"
        yield Figure("Processor's memory, ten small consumers", heavy, small, 400, "MB")


@contextmanager
def _stack(artifacts: Artifacts, url: str, receiver: str) -> Iterator[Stack]:
    """Each version gets stores of its own, since the release does not read today's rows."""
    template, clients = Template(ROOT / "template.yaml"), Clients(endpoint_url=url)
    template.create(clients, stack=receiver.replace("_", "-"))
    clients["secretsmanager"].put_secret_value(SecretId=template.refs["SigningSecret"], SecretString=SECRET)
    variables = template.variables() | {
        "AWS_ENDPOINT_URL": url,
        "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(megabytes(template, "Processor")),
        "AWS_LAMBDA_FUNCTION_NAME": "benchmark",
        "JOURNAL": str(artifacts.scratch / "journal"),
    }
    with artifacts.start(receiver, variables) as instance:
        yield Stack(artifacts, variables, instance)


def _add_functions(artifacts: Artifacts) -> None:
    """The release runs on today's packages, so that only the inbox's own code differs."""
    layers, old = artifacts.paths["receiver"][1:], artifacts.scratch / RELEASE
    old.mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE, "functions", "layers"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=old, check=True)
    compile_all = [tool("python/bin/python3.13"), "-m", "compileall", "-q", old / "layers"]
    subprocess.run(compile_all, check=True)

    for name, project, function, consumers, setup in (
        ("old_receiver", old, "receiver", 0, ""),
        ("old_processor", old, "processor", 1, ""),
        ("one_consumer", ROOT, "processor", 1, ""),
        ("ten_consumers", ROOT, "processor", 10, ""),
        ("ten_with_boto3", ROOT, "processor", 10, BOTO3),
    ):
        folder = artifacts.scratch / name
        (folder / "consumers").mkdir(parents=True)
        shutil.copy(project / "functions" / function / f"{function}.py", folder / f"{name}.py")
        for number in range(consumers):
            (folder / f"consumers/c{number}.py").write_text(CONSUMER.format(name=f"c{number}", setup=setup))
        artifacts.paths[name] = (
            [folder, old / "layers/inbox", *layers] if project == old else [folder, artifacts.layer]
        )


def _add_heavy_functions(artifacts: Artifacts) -> None:
    """A real build with a large package. Without its bytecode, that is what SAM's own build gives."""
    (consumers := artifacts.scratch / "heavy/consumers").mkdir(parents=True)
    project = Project.copy(consumers.parent, consumers=consumers)
    for example in project.consumers.glob("*.py"):
        example.unlink()
    setup = f"import {HEAVY}\nclient = {HEAVY}.OpenAI(api_key='none')"
    (project.consumers / "heavy.py").write_text(CONSUMER.format(name="heavy", setup=setup))
    (project.consumers.parent / "requirements.txt").write_text(f"-c constraints.txt\n{HEAVY}\n")
    project.sam(
        "build",
        "Processor",
        "--parameter-overrides",
        f"Architecture={platform.machine().replace('aarch', 'arm')}",
    )
    for name, left_out in (("heavy", ()), ("heavy_source", ("__pycache__",))):
        folder = shutil.copytree(
            project.artifact("Processor"), consumers.parent / name, ignore=shutil.ignore_patterns(*left_out)
        )
        for each in ("heavy", "heavy_source"):  # the same files in both, so that they count as one deploy
            shutil.copy(folder / "processor.py", folder / f"{each}.py")
        artifacts.paths[name] = [folder, artifacts.layer]
