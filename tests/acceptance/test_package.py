"""The command as a user installs it: outside the checkout, and with no extra."""

import shutil
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.acceptance.harness.processes import ROOT, environment, eventually, free_ports, run, serving, tool
from tests.acceptance.harness.project import Project

PRIVATE = "the-builders-own"
PRIVATE_FILES = (
    "samconfig.toml",
    "events/env.json",
    "events/delivery.fresh.json",
    "functions/processor/.env",
    "functions/processor/requirements.txt",
    "functions/processor/consumers/mine.py",
    "layers/inbox/sursa_inbox/__pycache__/clock.cpython-311.pyc",
)


@dataclass(frozen=True)
class Installed:
    home: Path

    @classmethod
    def of(cls, requirement: str | Path, home: Path) -> "Installed":
        run([tool("uv/bin/uv"), "venv", "--python", sys.executable, "env"], cwd=home, env=environment(home))
        installed = cls(home)
        installed.add(requirement)
        return installed

    def add(self, requirement: str | Path) -> None:
        command = [tool("uv/bin/uv"), "pip", "install", "--python", "env", requirement]
        run(command, cwd=self.home, env=environment(self.home))

    def run(self, program: str, *arguments: str, cwd: Path | None = None) -> str:
        command = [self.home / "env/bin" / program, *arguments]
        return run(command, cwd=cwd or self.home, env=environment(self.home)).stdout

    @contextmanager
    def dev(self, cwd: Path, *, then_prints: str) -> Iterator[str]:
        [port] = free_ports(1)
        log = self.home / f"dev-{port}.log"
        command = [self.home / "env/bin/sursa-inbox", "dev", "--port", str(port)]
        with serving(command, port=port, cwd=cwd, env=environment(self.home), log=log):
            eventually(lambda: "Ready on" in log.read_text(), f"dev to be ready (see {log})")
            yield str(port)
            eventually(lambda: then_prints in log.read_text(), f"{then_prints!r} in {log}", seconds=30)


@pytest.fixture(scope="module")
def clone(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The working tree as a repository, with what someone who has deployed from it would leave there."""
    clone = tmp_path_factory.mktemp("clone")
    env = environment(clone.parent, GIT_CONFIG_GLOBAL="/dev/null")
    env = {name: value for name, value in env.items() if name not in ("GIT_DIR", "GIT_INDEX_FILE")}
    leftovers = shutil.ignore_patterns(".git", ".venv", ".tools", ".aws-sam", ".*_cache", ".hypothesis")
    shutil.copytree(ROOT, clone, ignore=leftovers, dirs_exist_ok=True)
    for path in (clone / name for name in PRIVATE_FILES):
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"# {PRIVATE}\n")
    for words in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit -m Test"):
        run(["git", *words.split()], cwd=clone, env=env)
    return clone


@pytest.fixture(scope="module")
def dist(clone: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """uv builds the sdist, and the wheel from that."""
    dist = tmp_path_factory.mktemp("dist")
    command = [tool("uv/bin/uv"), "build", "--python", sys.executable, "--out-dir", dist]
    run(command, cwd=clone, env=environment(dist))
    return dist


@pytest.fixture(scope="module")
def installed(dist: Path, tmp_path_factory: pytest.TempPathFactory) -> Installed:
    [wheel] = dist.glob("*.whl")
    return Installed.of(wheel, tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def new_project(installed: Installed) -> Project:
    installed.run("sursa-inbox", "init", "My Inbox")
    return Project(installed.home / "My Inbox", installed.home, installed.home / "env/bin/sursa-inbox")


def wheel_files(dist: Path) -> dict[str, bytes]:
    [path] = dist.glob("*.whl")
    with zipfile.ZipFile(path) as wheel:
        return {name: wheel.read(name) for name in wheel.namelist() if ".dist-info/" not in name}


def test_nothing_private_to_the_builder_is_packaged(dist: Path) -> None:
    [path] = dist.glob("*.tar.gz")
    with tarfile.open(path) as sdist:
        files = {member.name: sdist.extractfile(member).read() for member in sdist if member.isfile()}

    assert [name for name, data in (files | wheel_files(dist)).items() if PRIVATE.encode() in data] == []


def test_the_demo_plays_from_a_wheel(installed: Installed) -> None:
    assert "none lost" in installed.run("sursa-inbox", "demo")


def test_dev_runs_the_examples_outside_any_project(installed: Installed) -> None:
    with installed.dev(installed.home, then_prints="counter: would add 1") as port:
        installed.run("sursa-inbox", "trigger", "question.unanswered", "--local", port)


def test_dev_runs_a_new_projects_consumer(installed: Installed, new_project: Project) -> None:
    with installed.dev(new_project.directory, then_prints="index c7") as port:
        installed.run("sursa-inbox", "trigger", "card.updated", "--object", "c7", "--local", port)


def test_a_new_project_passes_its_own_tests(installed: Installed, new_project: Project) -> None:
    installed.add("pytest")

    assert "2 passed" in installed.run("pytest", cwd=new_project.directory)


def test_a_new_project_validates_and_builds_from_the_installed_package(
    dist: Path, new_project: Project
) -> None:
    assert "is a valid SAM Template" in new_project.sam("validate", "--lint").stdout
    new_project.sam("build")

    assert (new_project.artifact("Processor") / "consumers/search.py").is_file()
    layer = new_project.artifact("InboxLayer") / "python"
    built = {
        path.relative_to(layer).as_posix(): path.read_bytes() for path in layer.glob("sursa_inbox/**/*.py")
    }
    wheel = wheel_files(dist).items()
    assert built == {
        name: data for name, data in wheel if name.startswith("sursa_inbox/") and name.endswith(".py")
    }


def test_a_git_url_installs_the_same_files_and_they_run(clone: Path, dist: Path, tmp_path: Path) -> None:
    installed = Installed.of(f"git+{clone.as_uri()}", tmp_path)

    [site] = tmp_path.glob("env/lib/*/site-packages")
    paths = (p for name in ("sursa_inbox", "sursa_inbox_tools") for p in (site / name).rglob("*"))
    files = {
        p.relative_to(site).as_posix(): p.read_bytes() for p in paths if p.is_file() and p.suffix != ".pyc"
    }
    assert files == wheel_files(dist)
    with installed.dev(tmp_path, then_prints="counter: would add 1") as port:
        installed.run("sursa-inbox", "trigger", "question.unanswered", "--local", port)
