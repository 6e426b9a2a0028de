"""One environment of SAM's configuration file: where its stack is, and the endpoint's scope."""

import re
from collections.abc import Iterator
from dataclasses import asdict
from io import StringIO
from itertools import chain
from pathlib import Path
from typing import Any

import tomlkit
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from tomlkit.exceptions import TOMLKitError

from sursa_inbox.errors import InboxError
from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox_tools.scope_settings import make_scope

SECTION = "sursa-inbox"  # SAM reads only the sections that are named after its commands
FILE_NAMES = ("samconfig.toml", "samconfig.yaml", "samconfig.yml")  # SAM reads the first that exists
# As for SAM, quotes count only around a whole value, and a backslash only before a quote or a space.
OVERRIDE = re.compile(
    r"""(?:ParameterKey=)?(\w+)(?:,ParameterValue)?=("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?:\\.|\S)*)"""
)


class SamConfig:
    def __init__(self, environment: str) -> None:
        files = (folder / name for folder in (Path.cwd(), *Path.cwd().parents) for name in FILE_NAMES)
        self.path = next((file for file in files if file.is_file()), None)
        self.name = self.path.name if self.path else FILE_NAMES[0]
        self.environment = environment
        self._is_toml = self.name.endswith(".toml")
        try:
            self._text = self.path.read_bytes().decode("utf-8-sig") if self.path else ""
            self._values = self._parse(self._text)
        except (TOMLKitError, YAMLError, ValueError) as error:
            kind = "TOML" if self._is_toml else "YAML"
            raise InboxError(f"{self.path} is not {kind} in UTF-8: {error}") from None
        known = [str(name) for name, value in self._values.items() if isinstance(value, dict)]
        if environment != "default" and environment not in known:
            raise InboxError(
                f"{self.name} has no environment {environment!r}. It has: {', '.join(known) or 'none'}."
            )

    def setting(self, name: str) -> str | None:
        """What `sam deploy` would use."""
        value = (self._table("global", "parameters") | self._table("deploy", "parameters")).get(name)
        return str(value) if value else None

    def parameters(self) -> dict[str, str]:
        """`parameter_overrides`, in any of the forms that SAM takes."""
        given = (self._table("global", "parameters") | self._table("deploy", "parameters")).get(
            "parameter_overrides"
        )
        try:
            return dict(_overrides(given or "", self.path.parent if self.path else Path.cwd()))
        except (ValueError, OSError, TOMLKitError, YAMLError, RecursionError) as error:
            raise InboxError(f"parameter_overrides in {self.path}: {error}") from None

    def scope(self) -> Scope | None:
        if not (fields := self._table(SECTION, "scope")):
            return None
        try:
            return make_scope(fields)
        except ValueError as error:
            raise InboxError(f"[{self.environment}.{SECTION}.scope] in {self.path}: {error}") from None

    def save_scope(self, scope: Scope) -> bool:
        """Change only the values that differ, so that comments stay. Returns whether any did."""
        assert self.path is not None
        yaml = YAML()
        yaml.preserve_quotes = True
        document: Any = tomlkit.parse(self._text) if self._is_toml else yaml.load(self._text) or {}
        table = document
        for name in (self.environment, SECTION, "scope"):
            if table.get(name) is None:
                table[name] = tomlkit.table(is_super_table=name != "scope") if self._is_toml else {}
            table = table[name]
        fields = asdict(scope) | {"all_collections": not scope.collections}
        spelt = {name.lower().replace("-", "_"): name for name in table}
        for field, value in fields.items():
            name = spelt.get(field, field)
            value = list(value) if isinstance(value, tuple) else value
            if not value:
                table.pop(name, None)
            elif table.get(name) != value:
                table[name] = value
        output = StringIO()
        (tomlkit.dump if self._is_toml else yaml.dump)(document, output)
        after = output.getvalue()
        values = self._parse(after)
        if values == self._values:
            return False
        if any(values[name] != value for name, value in self._values.items() if name != self.environment):
            raise InboxError(
                f"In {self.name}, {self.environment} shares its settings with another environment through an "
                f"alias. Give it a `{SECTION}` section of its own, and run this again."
            )
        draft = self.path.resolve().with_name(f"{self.name}.new")  # a crash must not leave half a file
        draft.write_bytes(after.encode())
        draft.replace(self.path.resolve())
        self._text, self._values = after, values
        return True

    def _parse(self, text: str) -> dict[str, Any]:
        values = (
            tomlkit.parse(text).unwrap() if self._is_toml else YAML(typ="safe", pure=True).load(text) or {}
        )
        if not isinstance(values, dict):
            raise ValueError("its top level must map each environment's name to its settings")
        return values

    def _table(self, *path: str) -> dict[str, Any]:
        found: Any = self._values
        for name in (self.environment, *path):
            found = found.get(name, {}) if isinstance(found, dict) else {}
        return found if isinstance(found, dict) else {}


def _overrides(given: Any, folder: Path) -> Iterator[tuple[str, str]]:
    if isinstance(given, dict):
        for name, value in given.items():
            values = value if isinstance(value, list) else [value]
            yield (
                name,
                ",".join(str(each).lower() if isinstance(each, bool) else str(each) for each in values),
            )
    elif isinstance(given, list):
        yield from chain.from_iterable(_overrides(each, folder) for each in given)
    elif (text := str(given).strip()).startswith("file://"):
        path = folder / text.removeprefix("file://")
        content = path.read_text("utf-8-sig")
        found = (
            tomlkit.parse(content).unwrap()
            if path.suffix == ".toml"
            else YAML(typ="safe", pure=True).load(content)
        )
        yield from _overrides(found or "", path.parent)
    else:
        for name, value in OVERRIDE.findall(text):
            is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
            yield name, re.sub(r"""\\([ "'])""", r"\1", value[1:-1] if is_quoted else value)
