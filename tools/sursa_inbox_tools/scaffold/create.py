"""Write a new project."""

import re
import unicodedata
from contextlib import ExitStack
from pathlib import Path

from sursa_inbox.errors import InboxError
from sursa_inbox_tools.scaffold.contents import TEMPLATE
from sursa_inbox_tools.scaffold.origin import MANIFEST, PRISTINE, Origin, Release

# The files that are the user's from the start. Their suffix keeps git, pytest and mypy from acting on them here.
STARTER = Path(__file__).with_name("starter")
DEFAULT_STACK = "sursa-inbox"
# A generated name adds the resource's id and a random suffix, and a bucket's may have only 63 characters.
LONGEST_STACK = 25


def stack_name(folder: Path) -> str:
    letters = unicodedata.normalize("NFKD", folder.resolve().name).encode("ascii", "ignore").decode()
    name = "-".join(re.findall("[a-z0-9]+", letters.lower())) or DEFAULT_STACK
    return (name if name[0].isalpha() else f"inbox-{name}")[:LONGEST_STACK].rstrip("-")


def check_empty(folder: Path) -> None:
    if (folder / MANIFEST).exists():
        raise InboxError(f"{folder} is a project already. To bring it to this version, add --upgrade.")
    if folder.exists() and (names := sorted(p.name for p in folder.iterdir() if p.name != ".git")):
        some = ", ".join(names[:3]) + (", ..." if names[3:] else "")
        raise InboxError(
            f"{folder} is not empty ({some}), so nothing was written. Name a new or empty folder."
        )


def project_files(release: Release, stack: str) -> dict[str, bytes]:
    files = {p.relative_to(STARTER).with_suffix("").as_posix(): p.read_bytes() for p in STARTER.rglob("*.in")}
    files["samconfig.toml"] = files["samconfig.toml"].replace(DEFAULT_STACK.encode(), stack.encode())
    record = {PRISTINE: release.template, MANIFEST: Origin.of(release).to_bytes()}
    return files | release.files | {TEMPLATE: release.template} | record


def write_new(folder: Path, files: dict[str, bytes]) -> None:
    """All or nothing, since half a project would make the next try refuse the folder."""
    with ExitStack() as undo:
        for name, content in files.items():
            path = folder.resolve() / name
            for parent in reversed(path.parents):
                if not parent.exists():
                    parent.mkdir()
                    undo.callback(parent.rmdir)
            with path.open("xb") as file:
                undo.callback(path.unlink)
                file.write(content)
        undo.pop_all()
