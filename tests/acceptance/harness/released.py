"""The code of a released version, from this clone's history."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .ministack import Stack
from .processes import ROOT, environment, run, tool, unavailable

COMMITS = {"0.1.0": "14737ca", "0.2.0": "b78a349"}

# These two are for 0.2.0. Resuming sends no wake-up this way, so no other processor takes the call.
PROCESSOR = """
import json, sys, time, types
from sursa_inbox.processing import share

share.LEASE *= 4  # MiniStack answers no request while it deploys, which would cost the call its lease
import processor

consumer, ends = sys.argv[1], time.monotonic() + 900
processor.inbox().pauses.resume(consumer)
wake_up = {"v": 2, "consumer": consumer, "lanes": [], "hops": 0}
context = types.SimpleNamespace(get_remaining_time_in_millis=lambda: (ends - time.monotonic()) * 1000)
processor.handle({"Records": [{"messageId": "1", "body": json.dumps(wake_up)}]}, context)
"""
READ_LANE = """
import sys
from sursa_inbox.inbox import Inbox

Inbox.from_environment().lanes.get(*sys.argv[1:])
"""


def install(version: str, home: Path) -> Path:
    """Its command, with the dependencies that it locked."""
    source, env, commit = home / "released", environment(home), COMMITS[version]
    source.mkdir()
    archive = run(["git", "archive", "-o", home / "released.tar", commit], cwd=ROOT, env=env, check=False)
    if archive.returncode != 0:
        unavailable(f"Commit {commit} is not in this clone. Run `git fetch --unshallow`. {archive.stderr}")
    run(["tar", "-xf", home / "released.tar"], cwd=source, env=env)
    sync = [tool("uv/bin/uv"), "sync", "--frozen", "--no-dev", "--no-editable", "--python", sys.executable]
    run(sync, cwd=source, env=env | {"UV_PROJECT_ENVIRONMENT": str(source / ".venv")})
    return source / ".venv/bin/sursa-inbox"


class OldCode:
    """A stack's code as it is now, to be run after an upgrade. MiniStack stops it at a deploy; Lambda does not."""

    def __init__(self, stack: Stack) -> None:
        project = stack.project
        self._python, self._folder = project.command.with_name("python"), project.scratch / "old-processor"
        shutil.copytree(project.consumers.parent, self._folder)
        function = stack.aws.client("lambda").get_function_configuration(
            FunctionName=stack.resource("Processor")
        )
        variables = function["Environment"]["Variables"] | {"AWS_ENDPOINT_URL": stack.aws.url}
        self._environment = environment(project.scratch, **variables)
        self.log = project.scratch / "old-processor.log"

    def read_lane(self, partition: str, consumer: str) -> subprocess.CompletedProcess[str]:
        command = [self._python, "-c", READ_LANE, partition, consumer]
        return run(command, cwd=self._folder, env=self._environment, check=False)

    @contextmanager
    def serving(self, paused_consumer: str) -> Iterator[subprocess.Popen[bytes]]:
        """One invocation of its processor."""
        command = [self._python, "-c", PROCESSOR, paused_consumer]
        with (
            self.log.open("ab") as log,
            subprocess.Popen(
                command, cwd=self._folder, env=self._environment, stdout=log, stderr=log
            ) as process,
        ):
            try:
                yield process
            finally:
                process.kill()
