"""The modules of the consumers' folder, and the catalog that their imports add up to."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from importlib.util import decode_source
from pathlib import Path

from sursa_inbox.consumers.calls import Catalog, Failed
from sursa_inbox.consumers.failures import import_failure
from sursa_inbox.errors import ConsumerError
from sursa_inbox.model.consumers.deployment import PACKAGE
from sursa_inbox.model.consumers.spec import MOST_CONSUMERS, Spec

# Tests, and the names that editors and file managers give to copies: "a.old", "a copy", "a (1)", "#a#".
PASSED_OVER = re.compile(r"[^\w-]|^test_|_test$|^tests$|^conftest$")
LOOKS_LIKE_PYTHON = re.compile(r"\.py(\.[^.]+)?$", re.IGNORECASE)  # also "A.PY" and "a.py.txt"


@dataclass(frozen=True)
class Declared:
    spec: Spec
    home: str  # the spec's module, or a helper outside the folder that it imports
    has_failure_hook: bool


Imported = tuple[Declared, ...] | Failed


def find_modules(folder: Path) -> list[str]:
    if not folder.is_dir():
        return [PACKAGE]  # whose import says what is wrong
    loaded = {path.relative_to(folder) for path in folder.rglob("*.py")} - set(passed_over(folder))
    return sorted(
        {".".join((PACKAGE, *path.with_suffix("").parts)).removesuffix(".__init__") for path in loaded}
    )


def passed_over(folder: Path) -> list[Path]:
    paths = (path.relative_to(folder) for path in folder.rglob("*") if LOOKS_LIKE_PYTHON.search(path.name))
    return sorted(
        path
        for path in paths
        if path.suffix != ".py" or any(map(PASSED_OVER.search, path.with_suffix("").parts))
    )


def refuse_other_encodings(folder: Path, imported: Collection[str]) -> None:
    """Python's own error names no remedy, and for UTF-16 no file. `imported` are the packages to look in too."""
    packages = (each for each in folder.parent.iterdir() if each.name in imported and each.is_dir())
    paths = {
        *folder.rglob("*.py"),
        *folder.parent.glob("*.py"),
        *(path for each in packages for path in each.rglob("*.py")),
    }
    if names := [str(path.relative_to(folder.parent)) for path in paths if not _is_source(path.read_bytes())]:
        raise ConsumerError(f"Python cannot read {', '.join(sorted(names))}: save it as UTF-8.")


def _is_source(content: bytes) -> bool:
    try:
        return "\0" not in decode_source(content)
    except (SyntaxError, UnicodeError):
        return False


def combine(imports: Mapping[str, Imported | None]) -> Catalog:
    """Apply the rules that no single module can check. None stands for an import that has not ended."""
    broken = {module: result for module, result in imports.items() if isinstance(result, Failed)}
    sound = {module: result for module, result in imports.items() if isinstance(result, tuple)}
    everyone = [each for result in sound.values() for each in result]
    specs: dict[str, Spec] = {}
    for module, declared in sound.items():
        new = {each.spec.name: each.spec for each in declared if each.spec.name not in specs}
        try:
            for each in declared:
                _check_name(each, everyone)
            if len(specs) + len(new) > MOST_CONSUMERS:
                raise ConsumerError(
                    f"A stack takes at most {MOST_CONSUMERS} consumers, and those of {module} are too many. "
                    "Merge some, or deploy a second stack."
                )
            specs |= new
        except ConsumerError as error:
            broken[module] = import_failure(error)
    return Catalog(
        specs=dict(sorted(specs.items())),
        broken=dict(sorted(broken.items())),
        loading=tuple(module for module, result in imports.items() if result is None),
        modules=tuple(module for module in sound if module not in broken),
    )


def _check_name(one: Declared, everyone: list[Declared]) -> None:
    spec = one.spec
    if homes := _clash([each for each in everyone if each.spec.label.lower() == spec.label.lower()]):
        raise ConsumerError(f'Two consumers are named "{spec.label}", in {homes}. Rename the newer one.')
    for name in (spec.name, spec.label):
        users = [
            each for each in everyone if name.lower() in (each.spec.name.lower(), each.spec.label.lower())
        ]
        if not (homes := _clash(users)):
            continue
        heirs = [each.spec.label for each in users if each.spec.label.lower() != name.lower()]
        if len(set(heirs)) > 1:
            raise ConsumerError(
                f'"{heirs[0]}" and "{heirs[-1]}" both have formerly="{name}", in {homes}. Only one can go on '
                "with its progress: remove `formerly` from the other."
            )
        if heirs:
            raise ConsumerError(
                f'"{heirs[0]}" has formerly="{name}", but a consumer still has that name, in {homes}. '
                "Remove the old declaration, or give it a name that was never used."
            )


def _clash(namesakes: list[Declared]) -> str | None:
    """Their modules, unless they are all one consumer."""
    modules = [other.spec.module for other in namesakes]
    # Modules that import the same helper each report the consumer that it declares.
    distinct = {(other.home, replace(other.spec, module="")) for other in namesakes}
    if len(distinct) > 1 or len(set(modules)) < len(modules):
        return " and ".join(dict.fromkeys(modules))
    return None
