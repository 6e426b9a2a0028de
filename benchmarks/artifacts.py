"""What `sam build` makes, run as Lambda would: Python 3.13, with code that it cannot write to."""

import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tests.acceptance.harness.processes import ROOT, environment, tool
from tests.acceptance.harness.project import Project

HERE = Path(__file__).parent


@dataclass
class Instance:
    process: subprocess.Popen[str]
    started: float

    def invoke(self, payloads: Path) -> dict[str, Any]:
        assert self.process.stdin and self.process.stderr
        print(payloads, file=self.process.stdin, flush=True)
        if not (line := self.process.stderr.readline()).startswith("{"):
            self.process.stdin.close()
            raise RuntimeError(line + self.process.stderr.read())
        return dict(json.loads(line))

    @property
    def age(self) -> float:
        return time.perf_counter() - self.started

    @property
    def family(self) -> list[int]:
        """Its process's id, and then those of all that process's descendants."""
        return _family(self.process.pid)

    @property
    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1024


@dataclass
class Artifacts:
    scratch: Path

    @cached_property
    def project(self) -> Project:
        inbox = Project.copy(self.scratch, consumers=ROOT / "functions/processor/consumers")
        inbox.sam("build")
        return inbox

    @property
    def layer(self) -> Path:
        return self.project.artifact("InboxLayer") / "python"

    @cached_property
    def paths(self) -> dict[str, list[Path]]:
        """Each function's import path, by the name of its module."""
        inbox, layer = self.project, self.layer
        baselines = Project(
            Path(shutil.copytree(HERE / "baselines", self.scratch / "baselines")), inbox.scratch
        )
        pinned = (ROOT / "layers/inbox/requirements.txt").read_text().splitlines()
        (baselines.directory / "usual/requirements.txt").write_text("\n".join(pinned))
        baselines.sam("build")
        return {
            "receiver": [inbox.artifact("Receiver"), *inbox.layers("Receiver")],
            "reconciler": [inbox.artifact("Reconciler"), layer],
            "floor": [baselines.directory / "floor", layer],
            "usual": [baselines.artifact("Usual")],
        }

    def payloads(self, payloads: Iterable[object]) -> Path:
        path = self.scratch / "payloads.jsonl"
        path.write_text("".join(json.dumps(payload) + "\n" for payload in payloads))
        return path

    @contextmanager
    def start(
        self, module: str, variables: Mapping[str, str], path: Iterable[Path] = ()
    ) -> Iterator[Instance]:
        folders = os.pathsep.join(map(str, path or self.paths[module]))
        env = environment(self.scratch, PYTHONPATH=folders, **variables)
        command = [str(tool("python/bin/python3.13")), "-BPS", str(HERE / "runner.py"), module]
        started = time.perf_counter()
        with subprocess.Popen(
            command,
            env=env,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        ) as process:
            yield Instance(process, started)


def _family(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [
        pid,
        *(each for path in lists for child in path.read_text().split() for each in _family(int(child))),
    ]
