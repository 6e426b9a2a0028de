"""Tells one deploy from another, since Lambda gives running code no id of its deploy."""

import os
import re
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

# Lambda and OpenTelemetry set these, and they may differ between the instances of one deploy.
RUNTIME_PREFIXES = ("AWS_", "LAMBDA_", "OTEL_", "_")
RUNTIME_NAMES = {"LANG", "LD_LIBRARY_PATH", "PATH", "PWD", "PYTHONPATH", "SHLVL", "TZ"}


def build_digest(folder: Path) -> str:
    """A hash of the Python files in and beside `folder`, the packages installed there, the inbox and the settings.

    A layer may add variables of its own to each instance, so only those that the code names count as settings.
    """
    root, inbox = folder.parent, Path(__file__).parent.parent
    packages = sorted(root.glob("*.dist-info"))  # a name holds the version, so their files need not be read
    installed = {name for package in packages for name in _top_level_names(package)}
    own = {str(path.relative_to(folder)): _read(path) for path in folder.rglob("*.py")}
    beside = {
        str(path.relative_to(root)): _read(path) for path in _python_files(root, installed | {folder.name})
    }
    # The inbox counts by its code, which a clone changes without a new version number.
    ours = {str(path.relative_to(inbox)): _read(path) for path in _python_files(inbox, set())}
    parts: list[object] = [package.name for package in packages]
    for files in (own, beside, ours):
        parts += sorted((name, sha256(content).hexdigest()) for name, content in files.items())
    words = set(re.findall(rb"\w+", b" ".join([*own.values(), *beside.values()]).upper()))
    parts += sorted(
        (name, value)
        for name, value in os.environ.items()
        if os.fsencode(name).upper() in words
        and not name.startswith(RUNTIME_PREFIXES)
        and name not in RUNTIME_NAMES
    )
    return sha256(ascii(parts).encode()).hexdigest()[:16]


def _top_level_names(package: Path) -> set[str]:
    return {
        line.partition(",")[0].partition("/")[0] for line in _read(package / "RECORD").decode().splitlines()
    }


def _python_files(root: Path, skip: set[str]) -> Iterator[Path]:
    """It does not look below a folder with no Python in it: outside Lambda, `root` may be a home folder."""
    for place, folders, files in os.walk(root):
        here = Path(place)
        ignored = skip if here == root else set()
        found = [here / name for name in files if name.endswith(".py") and name not in ignored]
        deeper = bool(found) or here == root
        folders[:] = [name for name in folders if deeper and name.isidentifier() and name not in ignored]
        yield from found


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:  # such as an editor's dangling link
        return b""
