"""The copy of the inbox that 0.1.0 put into a project, which an upgrade takes out."""

import re
from pathlib import Path

from sursa_inbox.errors import InboxError
from sursa_inbox_tools.scaffold.contents import LAYER

EMBEDDED = f"{LAYER}/sursa_inbox"
PYTEST_INI = "pytest.ini"

_COMMENT = rb"(?m)^# As in Lambda, so the tests run on the copy of sursa_inbox .*\n"
_PYTHONPATH = rb"(?m)^pythonpath[ \t]*[=:].*(\n[ \t]+.*)*"
_LAYER_ENTRY = rb"(\s+|(?<=[=:]))(\./)?layers/inbox/?(?!\S)"


def embedded_files(project: Path) -> set[str]:
    """With any that the user has added, which were deployed too, but without caches."""
    if (project / EMBEDDED).is_symlink():
        raise InboxError(
            f"{EMBEDDED} is a link, and an upgrade would delete what it leads to. Remove the link."
        )
    files = (path.relative_to(project) for path in (project / EMBEDDED).rglob("*") if path.is_file())
    return {path.as_posix() for path in files if not {"__pycache__", ".DS_Store"} & set(path.parts)}


def use_installed_package(pytest_ini: bytes) -> bytes:
    """Change only what points at the copy, since the file is the user's."""
    ini = re.sub(_COMMENT, b"", pytest_ini)
    ini = re.sub(_PYTHONPATH, lambda setting: re.sub(_LAYER_ENTRY, b"", setting[0]), ini)
    if re.search(rb"(?m)^required_plugins\b", ini):
        return ini
    return re.sub(rb"(?m)^\[pytest\](\r?\n)", rb"\g<0>required_plugins = sursa-inbox>=0.2\1", ini)
