"""A renamed consumer is stored under its former name. People see the new one, and may type either."""

from contextlib import suppress
from functools import cached_property

from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.errors import InboxError
from sursa_inbox_tools.stack_lookup import Stack


class Names:
    """Unlike `Stack.consumer`, this knows those that were removed or do not load."""

    def __init__(self, stack: Stack) -> None:
        self._stack = stack

    def label(self, stored: str) -> str:
        return self._labels.get(stored, stored)

    def stored(self, typed: str) -> str:
        found = (name for name, label in self._labels.items() if label.lower() == typed.strip().lower())
        return next(found, typed)

    @cached_property
    def _labels(self) -> dict[str, str]:
        """Neither a broken processor nor a newer version's row may keep anyone from looking."""
        loaded, recorded = {}, {}
        with suppress(InboxError, *AWS_ERRORS):
            loaded = {name: spec.label for name, spec in self._stack.catalog.specs.items()}
        with suppress(InboxError):
            if deployment := self._stack.inbox.deployments.read():
                recorded = {name: deployment.label(name) for name in deployment.renames if name not in loaded}
        return loaded | recorded
