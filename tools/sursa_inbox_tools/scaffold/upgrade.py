"""Bring a project to a newer version.

Each write is a rename and the manifest is written last, so a run that was cut short can be repeated.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path

import yaml

from sursa_inbox.errors import InboxError
from sursa_inbox_tools.scaffold.contents import TEMPLATE
from sursa_inbox_tools.scaffold.embedded import EMBEDDED, PYTEST_INI, embedded_files, use_installed_package
from sursa_inbox_tools.scaffold.merge import has_conflicts, merge
from sursa_inbox_tools.scaffold.origin import FOLDER, MANIFEST, PRISTINE, Origin, Release, digest
from sursa_inbox_tools.scaffold.pin import PIN

SAVED = f"{FOLDER}/saved"
DRAFT = f"{FOLDER}/file.draft"
MERGED = f"{FOLDER}/merged.draft"
NEXT_PRISTINE = f"{FOLDER}/pristine.draft"
RESOLVE = (
    f"In {TEMPLATE}, keep what you need from between each `<<<<<<< yours` and `>>>>>>> new`, delete the markers, "
    "and run `sam validate --lint`."
)


@dataclass(frozen=True)
class Upgrade:
    project: Path
    release: Release
    origin: Origin
    changes: dict[str, bytes | None]  # None removes the file
    edited: list[str]  # the changed files that the user had edited, of which a copy is saved
    kept: list[str]  # edited by the user and the same in both versions, so left alone
    template: bytes | None  # None if it stays as it is

    @property
    def needed(self) -> bool:
        recorded = self.origin == Origin.of(self.release)
        merged = digest(_pristine(self.project).read_bytes()) == digest(self.release.template)
        leftovers = any((self.project / name).exists() for name in (NEXT_PRISTINE, EMBEDDED))
        return bool(self.changes) or not (recorded and merged) or leftovers

    @property
    def new_resources(self) -> dict[str, str]:
        """With their types. An edit that the user has made to each resource of a kind does not reach them."""
        old, new = _resources(_pristine(self.project).read_bytes()), _resources(self.release.template)
        return {name: kind for name, kind in new.items() if name not in old}

    @property
    def conflicts(self) -> bool:
        return has_conflicts(self.template or b"")


def plan_upgrade(project: Path, release: Release) -> Upgrade:
    """Changes nothing."""
    old, new = Origin.read(project), Origin.of(release)
    if new.version < old.version:
        raise InboxError(
            f"{project} is at version {old.version}, and this command is the older {new.version}, which may not "
            f"read what the stack has stored. Install {old.version} or later."
        )
    if (yours := _read(project / TEMPLATE)) is None:
        raise InboxError(f"{project} has no {TEMPLATE}. Restore it from version control, or copy {PRISTINE}.")
    if has_conflicts(yours):
        raise InboxError(f"An earlier merge is unfinished. {RESOLVE} Then run this again.")

    changes, edited, kept = {}, [], []
    for name in sorted({*old.digests, *new.digests, *embedded_files(project)}):
        content = _read(project / name)
        found = None if content is None else digest(content)
        if found == new.digests.get(name):
            continue
        is_edited = name != PIN and found not in (None, old.digests.get(name))
        if is_edited and name in new.digests and old.digests.get(name) == new.digests[name]:
            kept.append(name)
            continue
        changes[name] = release.files.get(name)
        if is_edited:
            edited.append(name)
    ini = _read(project / PYTEST_INI)
    if PIN not in old.digests and ini and (converted := use_installed_package(ini)) != ini:
        changes[PYTEST_INI] = converted
    merged = merge(yours=yours, old=_pristine(project).read_bytes(), new=release.template)
    return Upgrade(project, release, old, changes, edited, kept, None if merged == yours else merged)


def carry_out(upgrade: Upgrade) -> None:
    project = upgrade.project
    for name in (*upgrade.edited, *([TEMPLATE] if upgrade.conflicts else [])):
        content = (project / name).read_bytes()
        # Named by its content, so that a later upgrade cannot write over it.
        _write(project, f"{SAVED}/{name}.{digest(content)[:8]}", content)
    for name, new in upgrade.changes.items():
        if new is None:
            (project / name).unlink()
        else:
            _write(project, name, new)
    if (project / EMBEDDED).exists():  # only bytecode and empty folders are left
        shutil.rmtree(project / EMBEDDED)
    _replace_template(upgrade)
    _write(project, MANIFEST, Origin.of(upgrade.release).to_bytes())


def _replace_template(upgrade: Upgrade) -> None:
    """The template and its pristine copy change as one, or a repeat would merge the same changes twice."""
    project = upgrade.project
    _pristine(project).replace(project / PRISTINE)
    (project / NEXT_PRISTINE).unlink(missing_ok=True)
    (project / MERGED).unlink(missing_ok=True)
    if upgrade.template is not None:
        _write(project, MERGED, upgrade.template)
    _write(project, NEXT_PRISTINE, upgrade.release.template)
    if upgrade.template is not None:
        (project / MERGED).replace((project / TEMPLATE).resolve())
    (project / NEXT_PRISTINE).replace(project / PRISTINE)


def _pristine(project: Path) -> Path:
    """The next copy counts from the moment that the merged template has been moved into place."""
    moved = (project / NEXT_PRISTINE).exists() and not (project / MERGED).exists()
    return project / (NEXT_PRISTINE if moved else PRISTINE)


def _resources(template: bytes) -> dict[str, str]:
    # BaseLoader passes over tags such as !Ref.
    resources = yaml.load(template, yaml.BaseLoader)["Resources"].items()
    return {
        name: each["Type"] + (f", if {each['Condition']}" if "Condition" in each else "")
        for name, each in resources
    }


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _write(project: Path, name: str, content: bytes) -> None:
    (project / name).parent.mkdir(parents=True, exist_ok=True)
    (project / DRAFT).write_bytes(content)
    (project / DRAFT).replace(project / name)
