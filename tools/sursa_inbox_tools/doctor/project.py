"""Will the project deploy as its files lead one to expect?"""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from sursa_inbox.consumers.modules import passed_over
from sursa_inbox.errors import InboxError
from sursa_inbox_tools.doctor.findings import Finding, Warn, check

BUILD = Path(".aws-sam/build")
MB = 2**20
LIMIT, CLOSE_TO_THE_LIMIT = 250 * MB, 225 * MB
DECLARATION = re.compile(rb"\b(Consumer|Mirror)\(")


def passed_over_note(folder: Path) -> str | None:
    """So that a consumer in `ab_test.py` does not go missing unnoticed."""
    names = ", ".join(map(str, _not_loaded(folder)))
    return f"not loaded, being named like tests or copies, or not ending in .py: {names}" if names else None


def check_files(folder: Path) -> Iterator[Finding]:
    if note := passed_over_note(folder):
        files = (path for path in _not_loaded(folder) if (folder / path).is_file())
        if declaring := [str(path) for path in files if DECLARATION.search((folder / path).read_bytes())]:
            yield Finding(
                "warn", "files", f"{note}\nTo run the consumer in {', '.join(declaring)}, rename the file."
            )
        else:
            yield Finding("skip", "files", note)


def check_build(project: Path) -> Iterator[Finding]:
    if (project / BUILD / "Processor").is_dir():
        yield check("size", partial(_size, project / BUILD))


def _size(build: Path) -> str:
    own, layer = (_bytes_in(build / name) for name in ("Processor", "InboxLayer"))
    found = f"last build has {own // MB} MB for the processor and {layer // MB} for its layer"
    if own + layer <= CLOSE_TO_THE_LIMIT:
        return f"the {found}, of {LIMIT // MB}"
    largest = sorted((build / "Processor").iterdir(), key=_bytes_in, reverse=True)[:3]
    raise (InboxError if own + layer > LIMIT else Warn)(
        f"The {found}. Lambda refuses more than {LIMIT // MB} MB, any other layers included. The largest "
        f"are {', '.join(f'{each.name} ({_bytes_in(each) // MB} MB)' for each in largest)}."
    )


def _bytes_in(place: Path) -> int:
    return sum(path.stat().st_size for path in (place, *place.rglob("*")) if path.is_file())


def _not_loaded(folder: Path) -> list[Path]:
    return [path for path in passed_over(folder) if not str(path).startswith(".")]
