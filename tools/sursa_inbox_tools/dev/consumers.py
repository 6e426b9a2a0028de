"""The consumers' process under `dev`: reloaded when a file changes, and with its errors shown in full."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sursa_inbox.consumers.calls import Call, Failed, GaveUp, ReadObject, Reply
from sursa_inbox.consumers.worker import Worker
from sursa_inbox_tools.dev.narrator import line
from sursa_inbox_tools.terminal import plain_lines

INDENT = " " * 20


class WatchedWorker(Worker):
    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        super().__init__(folder)
        self._say = say
        self._files: object = None
        self.last_error: str | None = None

    def call(self, call: Call, ask: ReadObject) -> Reply:
        reply = super().call(call, ask)
        message = (
            reply.message if isinstance(reply, Failed) else reply.reason if isinstance(reply, GaveUp) else ""
        )
        self.last_error = plain_lines(message, INDENT) if message else None
        return reply

    def reload_if_changed(self) -> bool:
        with suppress(FileNotFoundError):  # an editor is replacing a file; the next check will see it
            visible = (path for path in self.folder.rglob("*.py") if not path.name.startswith("."))
            files = {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in visible}
            if files != self._files:
                self._files = files
                self.reload()
                self._report()
                return True
        return False

    def _report(self) -> None:
        catalog = self.catalog()
        names = (f"{spec.name} ({', '.join(spec.masks)})" for spec in catalog.specs.values())
        self._say(line("consumers", "; ".join(names) or "none"))
        for module, failure in catalog.broken.items():
            self._say(line("broken", f"{module} does not import; its events are kept until it does"))
            self._say(plain_lines(failure.message, INDENT))
