"""Carry the changes between two versions of the template into the user's own."""

import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from sursa_inbox.errors import InboxError
from sursa_inbox_tools.scaffold.origin import with_lf

MOST_CONFLICTS = 127  # git exits with their number, and above this with an error


def has_conflicts(template: bytes) -> bool:
    return re.search(rb"^(<{7}|>{7}) ", template, re.MULTILINE) is not None


def merge(*, yours: bytes, old: bytes, new: bytes) -> bytes:
    """Where both changed the same lines, the result holds both between git's markers."""
    sides = {"yours": with_lf(yours), "old": with_lf(old), "new": with_lf(new)}
    if sides["new"] in (sides["old"], sides["yours"]):
        return yours
    merged = sides["new"] if sides["yours"] == sides["old"] else _merge_file(sides)
    return merged.replace(b"\n", b"\r\n") if b"\r\n" in yours else merged


def _merge_file(sides: dict[str, bytes]) -> bytes:
    with TemporaryDirectory() as scratch:
        for name, content in sides.items():
            Path(scratch, name).write_bytes(content)
        try:
            git = subprocess.run(["git", "merge-file", "--stdout", *sides], cwd=scratch, capture_output=True)
        except FileNotFoundError:
            raise InboxError("Merging your edits of template.yaml needs git. Put it on the PATH.") from None
    if not 0 <= git.returncode <= MOST_CONFLICTS or not git.stdout:
        reason = git.stderr.decode(errors="replace").strip()
        raise InboxError(
            f"git could not merge template.yaml: {reason}\nCheck that the file is text in UTF-8."
        )
    return git.stdout
