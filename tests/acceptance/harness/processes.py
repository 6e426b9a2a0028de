"""Other programs: where they are, the environment they get, and how they are started and stopped."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn, TypeVar

import pytest

ROOT = Path(__file__).resolve().parents[3]
TOOLS = ROOT / ".tools"
SURSA_INBOX = Path(sys.executable).with_name("sursa-inbox")
REGION = "us-east-1"

T = TypeVar("T")
Command = Sequence[str | Path]


def unavailable(reason: str) -> NoReturn:
    """Skip on a laptop. In CI a skip would pass for proof, so fail."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def require_linux() -> None:
    if sys.platform != "linux":
        unavailable("The built layer's native modules run only on Linux.")


def tool(name: str) -> Path:
    path = TOOLS / name
    if not path.exists():
        unavailable(f".tools/{name} is missing. Run `make tools`, which needs Python 3.13.")
    return path


def environment(scratch: Path, **extra: str) -> dict[str, str]:
    """This process's environment, less whatever could lead to a real account, Sursa or Docker."""
    foreign = ("AWS_", "SAM_", "SURSA_", "INBOX_", "PYTHON", "MAKE", "MFLAGS")
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith(foreign)},
        "PATH": f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": REGION,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "SAM_CLI_TELEMETRY": "0",
        # MiniStack removes its containers from any Docker daemon that it finds.
        "DOCKER_HOST": f"unix://{scratch / 'no-docker.sock'}",
        "TMPDIR": str(scratch),
        **extra,
    }


def run(
    command: Command, *, cwd: Path, env: Mapping[str, str], check: bool = True
) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(
        command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600
    )
    if check and result.returncode != 0:
        words = " ".join(map(str, command))
        pytest.fail(f"`{words}` exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result


@contextmanager
def serving(command: Command, *, port: int, cwd: Path, env: Mapping[str, str], log: Path) -> Iterator[None]:
    """Run a server from when it listens until the block ends, then stop it and its children."""
    with log.open("ab") as output:
        server = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    def listening() -> bool:
        if server.poll() is not None:
            pytest.fail(f"{command[0]} exited with {server.returncode}:\n{log.read_text()}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        eventually(listening, f"{command[0]} to listen (see {log})")
        yield
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(3)
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def free_ports(count: int) -> list[int]:
    servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [server.getsockname()[1] for server in servers]
    for server in servers:
        server.close()
    return ports


def eventually(look: Callable[[], T | None], what: str, *, seconds: float = 60, every: float = 0.1) -> T:
    """The first true value of `look`. Other processes keep real time, so there is no clock to move."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        if time.monotonic() > deadline:
            pytest.fail(f"Waited {seconds:g} s for {what}.")
        time.sleep(every)
    return found
