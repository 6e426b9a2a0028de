"""A copy of the project with consumers of its own, so that tests never build in the working tree."""

import json
import os
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .processes import ROOT, SURSA_INBOX, environment, eventually, run, tool

DEPLOYED = ("template.yaml", "samconfig.toml", "functions", "layers", "statemachines", "events")


@dataclass(frozen=True)
class Project:
    directory: Path
    scratch: Path
    command: Path = SURSA_INBOX

    @classmethod
    def copy(cls, into: Path, *, consumers: Path) -> "Project":
        """The modules in `consumers` join the project's examples."""
        project = cls(into / "project", into / "scratch")
        project.directory.mkdir()
        project.scratch.mkdir()
        leftovers = shutil.ignore_patterns("__pycache__", "*.fresh.json", "env.json")
        for source in (ROOT / name for name in DEPLOYED):
            if source.is_dir():
                shutil.copytree(source, project.directory / source.name, ignore=leftovers)
            elif source.exists():
                shutil.copy(source, project.directory)
        project.add_consumers(consumers)
        return project

    def add_consumers(self, folder: Path) -> None:
        """They can import `journal`."""
        shutil.copytree(
            folder, self.consumers, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True
        )
        journal = Path(__file__).with_name("journal.py").read_text()
        (self.consumers.parent / "journal.py").write_text(journal.replace("JOURNAL_PATH", str(self.journal)))
        self.journal.touch()

    @property
    def consumers(self) -> Path:
        return self.directory / "functions/processor/consumers"

    @property
    def journal(self) -> Path:
        return self.scratch / "journal.jsonl"

    def artifact(self, logical_id: str) -> Path:
        return self.directory / ".aws-sam/build" / logical_id

    def layers(self, function: str) -> list[Path]:
        names = ["InboxLayer", "ReceiverLayer"] if function == "Receiver" else ["InboxLayer"]
        return [self.artifact(name) / "python" for name in names]

    def sam(self, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
        # SAM asks the package index for a newer version, unless its settings say that it just has.
        settings = self.scratch / "sam"
        settings.mkdir(exist_ok=True)
        (settings / "metadata.json").write_text(json.dumps({"lastVersionCheck": time.time()}))
        env = environment(self.scratch, **{"__SAM_CLI_APP_DIR": str(settings)} | variables)
        if (self.directory / "layers/inbox/version.txt").exists() and not (
            self.directory / "layers/inbox/build.py"
        ).exists():
            # Only a project of 0.2.0 needs the command to build. A container would not have it.
            env["PATH"] = os.pathsep.join([str(self.command.parent), env["PATH"]])
        return run([tool("bin/sam"), *arguments], cwd=self.directory, env=env)

    def cli(self, *arguments: str, check: bool = True, **variables: str) -> subprocess.CompletedProcess[str]:
        env = environment(self.scratch, **variables)
        return run([self.command, *arguments], cwd=self.directory, env=env, check=check)

    def runs(self, **fields: object) -> list[dict[str, Any]]:
        """What the consumers wrote to the journal with these values, oldest first."""
        complete_lines = self.journal.read_text().split("\n")[:-1]
        return [entry for entry in map(json.loads, complete_lines) if fields.items() <= entry.items()]

    def wait_for_runs(self, count: int, **fields: object) -> list[dict[str, Any]]:
        eventually(lambda: len(self.runs(**fields)) >= count, f"{count} in {self.journal} with {fields}")
        return self.runs(**fields)
