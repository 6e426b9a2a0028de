import tomllib
from pathlib import Path

import pytest

from tests.acceptance.harness.processes import ROOT, environment, run, tool
from tests.acceptance.harness.project import Project

ELF_MACHINES = {"aarch64": 183, "x86_64": 62}
UNCHECKED_HASH = (1).to_bytes(4, "little")


@pytest.fixture
def layer(built: Project) -> Path:
    return built.artifact("InboxLayer") / "python"


def test_template_passes_the_linter(project: Project) -> None:
    assert "is a valid SAM Template" in project.sam("validate", "--lint").stdout


def test_layer_requirements_agree_with_the_lock_file(tmp_path: Path) -> None:
    export = "export --frozen --offline --only-group layer --no-hashes --no-header --no-annotate"
    locked = run([tool("uv/bin/uv"), *export.split()], cwd=ROOT, env=environment(tmp_path)).stdout

    assert (ROOT / "layers/inbox/requirements.txt").read_text() == locked, "Run `make lock`."


def test_layer_holds_the_locked_version_of_each_package(layer: Path) -> None:
    packages = tomllib.loads((ROOT / "uv.lock").read_text())["package"]
    locked = {f"{package['name'].replace('-', '_')}-{package['version']}" for package in packages}
    installed = {path.stem for path in layer.glob("*.dist-info")}

    assert installed
    assert installed <= locked


def test_every_module_has_bytecode_that_survives_zipping(layer: Path) -> None:
    modules = list(layer.rglob("*.py"))

    assert layer / "sursa_inbox/__init__.py" in modules
    for module in modules:
        bytecode = (module.parent / "__pycache__" / f"{module.stem}.cpython-313.pyc").read_bytes()
        assert bytecode[4:8] == UNCHECKED_HASH, module


def test_layer_does_not_name_the_directory_it_was_built_in(built: Project, layer: Path) -> None:
    directory = bytes(built.directory.parent)

    assert [path for path in layer.rglob("*") if path.is_file() and directory in path.read_bytes()] == []


@pytest.mark.parametrize("architecture", ELF_MACHINES)
def test_every_native_module_is_there_for_the_architecture(layer: Path, architecture: str) -> None:
    modules = {path.with_name(path.name.split(".")[0]) for path in layer.rglob("*.so")}

    assert {"_rust", "_pydantic_core"} <= {module.name for module in modules}
    for module in modules:
        binary = module.with_name(f"{module.name}.cpython-313-{architecture}-linux-gnu.so").read_bytes()
        assert int.from_bytes(binary[18:20], "little") == ELF_MACHINES[architecture], module


def test_build_without_python_313_names_the_fix(tmp_path: Path) -> None:
    command = ["make", "build-InboxLayer", f"PYTHON313={tmp_path / 'python3.13'}"]
    result = run(command, cwd=ROOT / "layers/inbox", env=environment(tmp_path), check=False)

    assert result.returncode != 0
    assert "make tools" in result.stderr
