"""Build a layer: its packages, and sursa_inbox if that is named, precompiled, for both of Lambda's architectures.

SAM does not tell a makefile build which architecture it is for, so one layer serves both. Python loads
only the native modules whose names carry its own architecture, which lets the two sets lie side by side.
Nothing installed here is run, so the build works on any system that has Python 3.13. It imports only the
standard library, so a clone needs no environment for it.
"""

import compileall
import filecmp
import importlib.util
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from py_compile import PycInvalidationMode

ARCHITECTURES = ("aarch64", "x86_64")
GLIBC_MINOR = 34  # Amazon Linux 2023 has glibc 2.34
MOUNTED_AT = "/opt/python"


def build(layer: Path, requirements: Path, package: Path | None = None) -> None:
    packages = layer / "python"
    shutil.rmtree(packages, ignore_errors=True)
    for architecture in ARCHITECTURES:
        with tempfile.TemporaryDirectory() as scratch:
            installed = Path(scratch)
            install(requirements, architecture, installed)
            name_native_modules(architecture, installed)
            merge(installed, packages)
    if package and package.is_dir():
        shutil.copytree(package, packages / "sursa_inbox", ignore=shutil.ignore_patterns("__pycache__"))
    elif package:
        shutil.unpack_archive(package, packages / "sursa_inbox")
    precompile(packages)


def install(requirements: Path, architecture: str, target: Path) -> None:
    # pip does not infer the older manylinux_2_N tags from a newer one.
    tags = [*(f"manylinux_2_{minor}" for minor in range(GLIBC_MINOR, 16, -1)), "manylinux2014"]
    pip = subprocess.run(
        [
            *(sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"),
            *("--no-deps", "--no-compile", "--only-binary=:all:"),
            *(f"--platform={tag}_{architecture}" for tag in tags),
            f"--target={target}",
            f"--requirement={requirements}",
        ],
        check=False,
    )
    if pip.returncode != 0:
        sys.exit(f"pip could not install the layer's packages for {architecture}. Its reason is above.")
    # Scripts name the interpreter that installed them, and a RECORD would be wrong after the merge.
    shutil.rmtree(target / "bin", ignore_errors=True)
    # botocore reads its examples only to write documentation.
    for unused in (*target.glob("*.dist-info/RECORD"), *target.glob("botocore/data/*/*/examples-*")):
        unused.unlink()


def name_native_modules(architecture: str, installed: Path) -> None:
    """A stable-ABI module has the same name on every architecture, so give it a name of its own."""
    for module in list(installed.rglob("*.abi3.so")):
        name = module.name.removesuffix(".abi3.so")
        module.rename(module.with_name(f"{name}.cpython-313-{architecture}-linux-gnu.so"))


def merge(installed: Path, packages: Path) -> None:
    for file in sorted(path for path in installed.rglob("*") if path.is_file()):
        name = file.relative_to(installed)
        merged = packages / name
        if not merged.exists():
            merged.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(file, merged)
        elif not name.parts[0].endswith(".dist-info") and not filecmp.cmp(file, merged, shallow=False):
            sys.exit(
                f"{name} differs between architectures, so one layer cannot hold both. "
                "Move its package to the requirements.txt of the function that needs it."
            )


def precompile(packages: Path) -> None:
    """Lambda cannot write bytecode to a layer, and without it a cold start takes twice as long."""
    compiled = compileall.compile_dir(
        packages,
        quiet=1,
        optimize=0,
        stripdir=str(packages),
        prependdir=MOUNTED_AT,
        # Zipping changes timestamps, which would make ordinary bytecode look stale.
        invalidation_mode=PycInvalidationMode.UNCHECKED_HASH,
    )
    if not compiled:
        sys.exit("A module of the layer does not compile. Correct the error above.")


def main(arguments: list[str]) -> None:
    if len(arguments) not in (2, 3) or not all(arguments):
        sys.exit("Run `sam build`, or: python3.13 build.py DIR requirements.txt sursa_inbox")
    if not all(Path(name).exists() for name in arguments[1:]):
        sys.exit(
            "layers/inbox lacks sursa_inbox.zip or a list of packages. Run `sursa-inbox init . --upgrade`."
        )
    if sys.implementation.cache_tag != "cpython-313":
        sys.exit("Lambda reads only Python 3.13's bytecode. Run this with python3.13.")
    if importlib.util.find_spec("pip") is None:
        sys.exit("This Python has no pip. Run `python3.13 -m ensurepip`.")
    sys.pycache_prefix = None  # PYTHONPYCACHEPREFIX would put the bytecode outside the layer
    build(*(Path(argument).resolve() for argument in arguments))


if __name__ == "__main__":
    main(sys.argv[1:])
