"""One build, one MiniStack and one stack serve the whole session, so each test uses objects of its own."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from sursa_inbox_tools.simulator import Endpoint, Sursa, new_secret
from tests.acceptance.harness.ministack import MiniStack, Stack
from tests.acceptance.harness.project import Project


@pytest.fixture(scope="session")
def project(tmp_path_factory: pytest.TempPathFactory) -> Project:
    return Project.copy(tmp_path_factory.mktemp("copy"), consumers=Path(__file__).with_name("consumers"))


@pytest.fixture(scope="session")
def built(project: Project) -> Project:
    """Built with the defaults, so for arm64. The layer runs on x86_64 as well."""
    project.sam("build")
    return project


@pytest.fixture(scope="session")
def ministack(tmp_path_factory: pytest.TempPathFactory) -> Iterator[MiniStack]:
    with MiniStack.start(tmp_path_factory.mktemp("ministack")) as ministack:
        yield ministack


@pytest.fixture(scope="session")
def stack(ministack: MiniStack, built: Project) -> Stack:
    return ministack.deploy(built, "sursa-inbox")


@pytest.fixture(scope="session")
def signing_secret(stack: Stack) -> str:
    secret = new_secret()
    stack.set_signing_secret(secret)
    return secret


@pytest.fixture
def sursa() -> Sursa:
    return Sursa()


@pytest.fixture
def endpoint(sursa: Sursa, stack: Stack, signing_secret: str) -> Endpoint:
    """Makes `sursa` deliver to `stack`."""
    return sursa.register(stack.webhook_url, secret=signing_secret)
