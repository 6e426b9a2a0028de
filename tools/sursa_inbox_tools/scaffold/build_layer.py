"""`sursa-inbox-build-layer`, which a project's layers/inbox/Makefile runs in a copy of its folder."""

import subprocess
import sys
from pathlib import Path

from sursa_inbox.errors import InboxError
from sursa_inbox_tools.project import PACKAGE, SHIPPED
from sursa_inbox_tools.scaffold.contents import LAYER
from sursa_inbox_tools.scaffold.pin import PIN, check_pin


def main() -> None:
    """Run the same build as a clone does, on the installed package."""
    pin = Path(Path(PIN).name)
    if sys.argv[1:]:
        sys.exit("This takes no arguments. `sam build` runs it for you.")
    try:
        check_pin(pin)
    except InboxError as error:
        sys.exit(str(error))
    make = subprocess.run(["make", "build-InboxLayer", f"PACKAGE={PACKAGE}"], cwd=SHIPPED / LAYER)
    sys.exit(make.returncode)
