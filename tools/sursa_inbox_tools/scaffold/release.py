"""What the installed version puts into a project."""

from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from sursa_inbox_tools.project import PACKAGE, SHIPPED
from sursa_inbox_tools.scaffold.contents import INBOX, LAYER, TEMPLATE, matching
from sursa_inbox_tools.scaffold.origin import Release
from sursa_inbox_tools.scaffold.pin import PIN, installed_version


def installed_release() -> Release:
    version = installed_version()
    files = {name: path.read_bytes() for name, path in matching(SHIPPED, INBOX).items()}
    # At the root it would pass for the licence of the user's own code.
    files[f"{LAYER}/LICENSE"] = files.pop("LICENSE")
    files[f"{LAYER}/sursa_inbox.zip"] = _archive()
    files[PIN] = f"{version}\n".encode()
    return Release(version.public, (SHIPPED / TEMPLATE).read_bytes(), files)


def _archive() -> bytes:
    """The package, for a build in a container, which sees only the layer's folder. It holds no dates."""
    content = BytesIO()
    with ZipFile(content, "w") as archive:
        for name, path in matching(PACKAGE, ("**/*.py", "py.typed")).items():
            archive.writestr(ZipInfo(name), path.read_bytes(), ZIP_DEFLATED)
    return content.getvalue()
