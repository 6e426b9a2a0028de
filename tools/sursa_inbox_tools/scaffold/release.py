"""What the installed version puts into a project."""

from dataclasses import dataclass
from importlib.metadata import version

from sursa_inbox_tools.project import SHIPPED
from sursa_inbox_tools.scaffold.contents import INBOX, TEMPLATE, matching


@dataclass(frozen=True)
class Release:
    version: str
    template: bytes
    files: dict[str, bytes]


def installed_release() -> Release:
    files = {name: path.read_bytes() for name, path in matching(SHIPPED, INBOX).items()}
    # At the root it would pass for the licence of the user's own code.
    files["layers/inbox/LICENSE"] = files.pop("LICENSE")
    return Release(version("sursa-inbox"), (SHIPPED / TEMPLATE).read_bytes(), files)
