"""The version that a project was written for, and the check that it is the installed one."""

from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from packaging.version import InvalidVersion, Version

from sursa_inbox.errors import InboxError
from sursa_inbox_tools.project import PACKAGE, SHIPPED
from sursa_inbox_tools.scaffold.contents import LAYER, matching
from sursa_inbox_tools.scaffold.origin import MANIFEST, Origin, digest

PIN = f"{LAYER}/version.txt"
UPGRADE = "run `sursa-inbox init . --upgrade` in the project's folder"


def installed_version() -> Version:
    """With a digest of the deployed code, as in 0.3.0+1a2b3c4d5e6f: a clone's commits share a number."""
    files = matching(PACKAGE, ("**/*.py",)) | matching(SHIPPED / LAYER, ("requirements.txt", "receiver.txt"))
    listing = "".join(f"{name} {digest(path.read_bytes())}\n" for name, path in sorted(files.items()))
    return Version(f"{version('sursa-inbox')}+{sha256(listing.encode()).hexdigest()[:12]}")


def check_project(folder: Path) -> None:
    """Check the project that `folder` lies in, if `init` wrote it. A clone has its own code and no pin."""
    for project in (folder, *folder.parents):
        if (project / PIN).is_file():
            _check_pin(project / PIN)
            return
        if (project / MANIFEST).is_file():  # 0.1.0 wrote no pin
            _require(Origin.read(project).version)
            return


def _check_pin(pin: Path) -> None:
    try:
        wanted = Version(pin.read_text(encoding="utf-8-sig", errors="replace"))
    except InvalidVersion:
        raise InboxError(f"{PIN} is damaged. Restore it, or {UPGRADE}.") from None
    _require(wanted)


def _require(wanted: Version) -> None:
    installed = installed_version()
    if wanted == installed:
        return
    fix = "Install the project's version from its clone or wheel"
    if Version(installed.public) >= Version(wanted.public):
        fix += f", or {UPGRADE} to take the installed one"
    raise InboxError(
        f"This project is for sursa-inbox {wanted}, but {installed} is installed in {PACKAGE.parent}. {fix}."
    )
