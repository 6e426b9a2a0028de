"""Put the template, the entry points and the layer's build into the wheel, for `dev`, `init` and `sam build`."""

import shutil
from pathlib import Path
from runpy import run_path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ShipProject(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # it uses the checkout, which a copy would hide
            return
        root = Path(self.root)
        scaffold = root / "tools/sursa_inbox_tools/scaffold"
        contents = run_path(str(scaffold / "contents.py"))
        patterns = (contents["TEMPLATE"], *contents["INBOX"], *contents["EXAMPLES"])
        files = contents["matching"](root, patterns)
        # Not the checkout's own: these may hold the builder's region, scope and private packages.
        for name in ("samconfig.toml", "functions/processor/requirements.txt"):
            files[name] = scaffold / "starter" / f"{name}.in"
        # Copies, because hatch leaves a file out of its own package once it is included elsewhere.
        self._copy = TemporaryDirectory()
        for name, path in files.items():
            target = Path(self._copy.name, name)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
        build_data["force_include"][self._copy.name] = "sursa_inbox_tools/shipped"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if version != "editable":
            self._copy.cleanup()
