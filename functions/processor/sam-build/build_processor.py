"""Build the processor with the library that SAM itself uses, and then precompile it, which SAM does not.

`sam build` runs this in a copy of functions/processor, perhaps in a container that has nothing else.
"""

import compileall
import os
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from py_compile import PycInvalidationMode
from tempfile import TemporaryDirectory

BUILDER = "aws-lambda-builders==1.67.0"
MB = 2**20
LIMIT, INBOX_LAYER = 250 * MB, 49 * MB  # Lambda's limit is on a function and its layers together
ROOM_FOR_OTHER_LAYERS = 50 * MB  # bytecode does not take this
# As in sursa_inbox.consumers.modules, which cannot be imported here.
PASSED_OVER = re.compile(r"[^\w-]|^test_|_test$|^tests$|^conftest$")
LOOKS_LIKE_PYTHON = re.compile(r"\.py(\.[^.]+)?$", re.IGNORECASE)


def assemble(source: Path, architecture: str, target: Path) -> None:
    with TemporaryDirectory() as tools, TemporaryDirectory() as scratch:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        if subprocess.run(
            [*pip, "--no-deps", "--no-compile", f"--target={tools}", BUILDER], check=False
        ).returncode:
            sys.exit(f"pip could not install {BUILDER}. Its reason is above.")
        sys.path.insert(0, tools)
        builder = import_module("aws_lambda_builders.builder").LambdaBuilder("python", "pip", None)
        try:
            builder.build(
                str(source),
                str(target),
                scratch,
                str(source / "requirements.txt"),
                runtime="python3.13",
                architecture=architecture,
            )
        except import_module("aws_lambda_builders.exceptions").LambdaBuilderError as error:
            sys.exit(str(error))
    shutil.rmtree(target / "sam-build")


def precompile(target: Path) -> None:
    """Lambda cannot write bytecode, so without this each process compiles all that it imports."""
    room = LIMIT - ROOM_FOR_OTHER_LAYERS - INBOX_LAYER - size(target)
    sys.pycache_prefix = None  # PYTHONPYCACHEPREFIX would put the bytecode elsewhere
    compileall.compile_dir(
        target,
        quiet=2,  # a file that does not compile says so if it is ever imported
        workers=0,
        optimize=0,
        rx=re.compile(rf"^{re.escape(str(target))}(/.*)?/tests/"),
        stripdir=str(target),
        prependdir="/var/task",
        invalidation_mode=PycInvalidationMode.CHECKED_HASH,  # zipping changes timestamps
    )
    bytecode = {each: size(each, "*.pyc") for each in target.iterdir() if each.is_dir()}
    for package in sorted(bytecode, key=bytecode.__getitem__):
        room -= bytecode[package]
        if room < 0 and bytecode[package]:
            print(f"{package.name} is not precompiled, to stay within Lambda's limit on size.")
            for folder in [package] if package.name == "__pycache__" else list(package.rglob("__pycache__")):
                shutil.rmtree(folder)


def size(folder: Path, pattern: str = "*") -> int:
    return sum(path.stat().st_size for path in folder.rglob(pattern) if path.is_file())


def passed_over(folder: Path) -> list[Path]:
    paths = (path.relative_to(folder) for path in folder.rglob("*") if LOOKS_LIKE_PYTHON.search(path.name))
    return sorted(
        path
        for path in paths
        if path.suffix != ".py" or any(map(PASSED_OVER.search, path.with_suffix("").parts))
    )


def main(architecture: str, artifacts: str, makefile: str) -> None:
    source, target = Path.cwd(), Path(artifacts).resolve()
    # Outside a container the project itself is there, and a requirement's path may start from it.
    for project in Path(makefile).parents[4:5]:
        if (project / "template.yaml").is_file():
            source = project / "functions/processor"
            os.chdir(project)
    if b"\0" in (source / "requirements.txt").read_bytes():
        sys.exit("functions/processor/requirements.txt is UTF-16: save it as UTF-8.")
    assemble(source, architecture, target)
    precompile(target)
    for path in passed_over(target / "consumers"):
        if not path.parts[0].startswith("."):
            print(
                f"Not loaded, because of its name: {str(Path('consumers', path))!a}. If it holds a consumer, rename it."
            )
    if (total := size(target) + INBOX_LAYER) > LIMIT:
        print(
            f"With its layer the processor takes about {total // MB} MB. Lambda refuses more than {LIMIT // MB}."
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
