import shutil
import tomllib
from pathlib import Path
from runpy import run_path
from zipfile import ZipFile

import pytest

from tests.acceptance.harness.processes import ROOT, environment, run, tool
from tests.acceptance.harness.project import Project

ELF_MACHINES = {"aarch64": 183, "x86_64": 62}
UNCHECKED_HASH = (1).to_bytes(4, "little")


@pytest.fixture(params=["InboxLayer", "ReceiverLayer"])
def layer(built: Project, request: pytest.FixtureRequest) -> Path:
    return built.artifact(request.param) / "python"


def test_template_passes_the_linter(project: Project) -> None:
    assert "is a valid SAM Template" in project.sam("validate", "--lint").stdout


@pytest.mark.parametrize(("group", "file"), [("layer", "requirements.txt"), ("receiver", "receiver.txt")])
def test_layer_requirements_agree_with_the_lock_file(tmp_path: Path, group: str, file: str) -> None:
    export = f"export --frozen --offline --only-group {group} --no-hashes --no-header --no-annotate"
    locked = run([tool("uv/bin/uv"), *export.split()], cwd=ROOT, env=environment(tmp_path)).stdout

    assert (ROOT / "layers/inbox" / file).read_text() == locked, "Run `make lock`."


def test_layer_holds_the_locked_version_of_each_package(layer: Path) -> None:
    packages = tomllib.loads((ROOT / "uv.lock").read_text())["package"]
    locked = {f"{package['name'].replace('-', '_')}-{package['version']}" for package in packages}
    installed = {path.stem for path in layer.glob("*.dist-info")}

    assert installed
    assert installed <= locked


def test_every_module_has_bytecode_that_survives_zipping(layer: Path) -> None:
    modules = list(layer.rglob("*.py"))

    assert modules
    for module in modules:
        bytecode = (module.parent / "__pycache__" / f"{module.stem}.cpython-313.pyc").read_bytes()
        assert bytecode[4:8] == UNCHECKED_HASH, module


def test_layer_does_not_name_the_directory_it_was_built_in(built: Project, layer: Path) -> None:
    directory = bytes(built.directory.parent)

    assert [path for path in layer.rglob("*") if path.is_file() and directory in path.read_bytes()] == []


@pytest.mark.parametrize("architecture", ELF_MACHINES)
def test_every_native_module_is_there_for_the_architecture(layer: Path, architecture: str) -> None:
    modules = {path.with_name(path.name.split(".")[0]) for path in layer.rglob("*.so")}

    assert {"_rust", "_pydantic_core"} & {module.name for module in modules}
    for module in modules:
        binary = module.with_name(f"{module.name}.cpython-313-{architecture}-linux-gnu.so").read_bytes()
        assert int.from_bytes(binary[18:20], "little") == ELF_MACHINES[architecture], module


def test_build_without_python_313_names_the_fix(tmp_path: Path) -> None:
    command = ["make", "build-InboxLayer", f"PYTHON313={tmp_path / 'python3.13'}"]
    result = run(command, cwd=ROOT / "layers/inbox", env=environment(tmp_path), check=False)

    assert result.returncode != 0
    assert "make tools" in result.stderr


def test_the_processors_build_knows_its_layers_size(built: Project) -> None:
    build = run_path(str(ROOT / "functions/processor/sam-build/build_processor.py"))

    assert 0 <= build["INBOX_LAYER"] - build["size"](built.artifact("InboxLayer")) < 3 * build["MB"]


@pytest.mark.parametrize(("parameter", "machine"), [("arm64", "aarch64"), ("x86_64", "x86_64")])
def test_a_users_packages_are_for_the_architecture_and_precompiled(
    project: Project, tmp_path: Path, parameter: str, machine: str
) -> None:
    copy = Project(tmp_path / "project", tmp_path)
    shutil.copytree(project.directory, copy.directory, ignore=shutil.ignore_patterns(".aws-sam"))
    (copy.consumers.parent / "requirements.txt").write_text(
        "-c constraints.txt\nmarkupsafe\n-r ../../more.txt\n"
    )
    (copy.directory / "more.txt").write_text("./vendor/shared-1-py3-none-any.whl\n")
    (copy.directory / "vendor").mkdir()
    with ZipFile(copy.directory / "vendor/shared-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("shared.py", "")
        wheel.writestr("shared-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: shared\nVersion: 1\n")
        wheel.writestr(
            "shared-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("shared-1.dist-info/RECORD", "")
    (copy.consumers.parent / ".env").write_text("TOKEN=private")
    (copy.consumers / "UPPER.PY").touch()
    template = copy.directory / "template.yaml"  # its layer would be built too, which takes longer
    template.write_text(template.read_text().replace("    Layers: [!Ref InboxLayer]\n", ""))

    output = copy.sam("build", "Processor", "--parameter-overrides", f"Architecture={parameter}").stderr

    built = copy.artifact("Processor")
    [native] = built.glob("markupsafe/*.so")
    assert int.from_bytes(native.read_bytes()[18:20], "little") == ELF_MACHINES[machine]
    assert (built / "markupsafe/__pycache__/__init__.cpython-313.pyc").read_bytes()[
        4
    ] & 1  # by hash, not time
    assert "consumers/UPPER.PY" in output
    assert (built / "shared.py").exists()
    assert not (built / ".env").exists()
