"""Tells one deploy from another, since Lambda gives running code no id of its deploy."""

import os
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path


def build_digest(folder: Path) -> str:
    """Of the Python files in and beside `folder`, the packages installed there, and the inbox.

    Not of the environment, to which a layer may add variables that differ in each instance.
    """
    root, inbox = folder.parent, Path(__file__).parent.parent
    packages = sorted(root.glob("*.dist-info"))  # a name holds the version, so their files need not be read
    installed = {name for package in packages for name in _top_level_names(package)}
    parts: list[object] = [package.name for package in packages]
    # The inbox counts by its code, which a clone changes without a new version number.
    for base, paths in (
        (folder, folder.rglob("*.py")),
        (root, _python_files(root, installed | {folder.name})),
        (inbox, _python_files(inbox, set())),
    ):
        parts += sorted((str(path.relative_to(base)), _hash(path)) for path in paths)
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


def _hash(path: Path) -> str:
    return sha256(_read(path)).hexdigest()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:  # such as an editor's dangling link
        return b""
