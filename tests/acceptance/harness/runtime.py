"""AWS's runtime emulator, which is what `sam local invoke` runs inside its container."""

import json
import os
import platform
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import urllib3

from .processes import environment, free_ports, require_linux, serving, tool
from .project import Project


@contextmanager
def emulated(
    project: Project, function: str, variables: Mapping[str, str]
) -> Iterator[Callable[[Path], Any]]:
    """Start a built function on the built layer. Yields a call that invokes it with an event file."""
    require_linux()
    architecture = "arm64" if platform.machine() == "aarch64" else "x86_64"
    emulator = tool(f"sam/lib/python3.13/site-packages/samcli/local/rapid/aws-lambda-rie-{architecture}")
    port, runtime_port = free_ports(2)
    command: list[str | Path] = [
        emulator,
        *("--runtime-interface-emulator-address", f"127.0.0.1:{port}"),
        *("--runtime-api-address", f"127.0.0.1:{runtime_port}"),
        *(tool("runtime/bin/python"), "-m", "awslambdaric", f"{function.lower()}.handle"),
    ]
    code = project.artifact(function)
    env = environment(
        project.scratch,
        LAMBDA_TASK_ROOT=str(code),
        PYTHONPATH=os.pathsep.join(map(str, [code, *project.layers(function)])),
        PYTHONDONTWRITEBYTECODE="1",  # Lambda's code is read-only
    )
    log = project.scratch / f"{function}.log"

    def invoke(event: Path) -> Any:
        url = f"http://127.0.0.1:{port}/2015-03-31/functions/function/invocations"
        reply = urllib3.request("POST", url, body=event.read_bytes(), timeout=60, retries=False)
        assert reply.status == 200 and b'"errorType"' not in reply.data, f"{reply.data!r}\n{log.read_text()}"
        return json.loads(reply.data)

    with serving(command, port=port, cwd=code, env={**env, **variables}, log=log):
        yield invoke
