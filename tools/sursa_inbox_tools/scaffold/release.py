"""What the installed version puts into a project."""

from pathlib import Path

from sursa_inbox_tools.project import SHIPPED
from sursa_inbox_tools.scaffold.contents import INBOX, LAYER, TEMPLATE, matching
from sursa_inbox_tools.scaffold.origin import Release
from sursa_inbox_tools.scaffold.pin import PIN, installed_version


def installed_release() -> Release:
    version = installed_version()
    files = {name: path.read_bytes() for name, path in matching(SHIPPED, INBOX).items()}
    # At the root it would pass for the licence of the user's own code.
    files[f"{LAYER}/LICENSE"] = files.pop("LICENSE")
    files[f"{LAYER}/Makefile"] = Path(__file__).with_name("layer.mk").read_bytes()
    files[PIN] = f"{version}\n".encode()
    return Release(version.public, (SHIPPED / TEMPLATE).read_bytes(), files)
