"""One environment of samconfig.toml: where its stack is, and the endpoint's scope."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from sursa_inbox.errors import InboxError
from sursa_inbox.model.scope import Scope
from sursa_inbox_tools.scope_settings import make_scope

SECTION = "sursa-inbox"  # SAM reads only the sections that are named after its commands


class SamConfig:
    def __init__(self, environment: str) -> None:
        files = (folder / "samconfig.toml" for folder in (Path.cwd(), *Path.cwd().parents))
        self.path = next((file for file in files if file.is_file()), None)
        self.environment = environment
        try:
            self._document = tomlkit.parse(self.path.read_bytes().decode("utf-8-sig") if self.path else "")
        except (TOMLKitError, UnicodeDecodeError) as error:
            raise InboxError(f"{self.path} is not TOML in UTF-8: {error}") from None
        known = [name for name, value in self._document.items() if isinstance(value, dict)]
        if environment != "default" and environment not in known:
            raise InboxError(
                f"samconfig.toml has no environment {environment!r}. It has: {', '.join(known) or 'none'}."
            )

    def setting(self, name: str) -> str | None:
        """What `sam deploy` would use."""
        values = (self._table(command, "parameters").get(name) for command in ("deploy", "global"))
        return next((str(value) for value in values if value), None)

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
        before = tomlkit.dumps(self._document)
        table: Any = self._document
        for name in (self.environment, SECTION, "scope"):
            if name not in table:
                table[name] = tomlkit.table(is_super_table=name != "scope")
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
        if (after := tomlkit.dumps(self._document)) == before:
            return False
        draft = self.path.resolve().with_suffix(".toml.new")  # a crash must not leave half a file
        draft.write_bytes(after.encode())
        draft.replace(self.path.resolve())
        return True

    def _table(self, *path: str) -> dict[str, Any]:
        found: Any = self._document.unwrap()
        for name in (self.environment, *path):
            found = found.get(name, {}) if isinstance(found, dict) else {}
        return found if isinstance(found, dict) else {}
