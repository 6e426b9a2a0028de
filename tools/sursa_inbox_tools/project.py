"""Where the template and the entry points are."""

from pathlib import Path

CONSUMERS = Path("functions/processor/consumers")

_HERE = Path(__file__).parent
# A wheel carries them under shipped/; a checkout has them at its root.
SHIPPED = _HERE / "shipped" if (_HERE / "shipped").is_dir() else _HERE.parent.parent
# Not the one that is imported, which in a project of 0.1.0 may be that project's own copy.
PACKAGE = (_HERE.parent if SHIPPED.is_relative_to(_HERE) else SHIPPED / "layers/inbox") / "sursa_inbox"


def find_project() -> Path | None:
    """The user's project: this folder, or the nearest above it that is one."""
    folders = (Path.cwd(), *Path.cwd().parents)
    return next((f for f in folders if (f / "template.yaml").is_file() and (f / CONSUMERS).is_dir()), None)
