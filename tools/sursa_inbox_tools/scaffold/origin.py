"""A project's record of what it was given, by which an upgrade tells the user's edits from its own."""

import json
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from packaging.version import Version

from sursa_inbox.errors import InboxError

FOLDER = ".sursa-inbox"
MANIFEST = f"{FOLDER}/manifest.json"
PRISTINE = f"{FOLDER}/template.pristine"
FORMAT = 1


def with_lf(content: bytes) -> bytes:
    """Git may check a file out with other line ends, which is no edit."""
    return content.replace(b"\r\n", b"\n")


def digest(content: bytes) -> str:
    return sha256(with_lf(content)).hexdigest()


@dataclass(frozen=True)
class Release:
    version: str
    template: bytes
    files: dict[str, bytes]


@dataclass(frozen=True)
class Origin:
    version: Version
    digests: dict[str, str]

    @classmethod
    def of(cls, release: Release) -> "Origin":
        return cls(Version(release.version), {name: digest(data) for name, data in release.files.items()})

    @classmethod
    def read(cls, project: Path) -> "Origin":
        for name in (MANIFEST, PRISTINE):
            if not (project / name).is_file():
                raise InboxError(
                    f"{project} has no {name}. Name a folder that `sursa-inbox init` wrote, or restore that "
                    "file from version control. A clone of sursa-inbox itself is upgraded with `git pull`."
                )
        try:
            fields = json.loads((project / MANIFEST).read_bytes())
            if fields["format"] > FORMAT:
                raise InboxError(f"A newer sursa-inbox wrote {project}. Install that version or a later one.")
            origin = cls(Version(fields["version"]), dict(fields["files"]))
            # An upgrade deletes files by these names.
            if any(Path(name).is_absolute() or ".." in Path(name).parts for name in origin.digests):
                raise ValueError("a file is outside the project")
        except (ValueError, KeyError, TypeError):
            raise InboxError(f"{project / MANIFEST} is damaged. Restore it from version control.") from None
        return origin

    def to_bytes(self) -> bytes:
        fields = {"format": FORMAT, "version": str(self.version), "files": dict(sorted(self.digests.items()))}
        return json.dumps(fields, indent=2).encode() + b"\n"
