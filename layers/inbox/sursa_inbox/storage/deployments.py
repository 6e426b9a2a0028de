"""The deployed consumers. They are on the flags row, so they come with every event at no cost."""

from collections.abc import Callable
from functools import lru_cache

from sursa_inbox.model.consumers.deployment import Deployment
from sursa_inbox.storage import formats
from sursa_inbox.storage.flags import ConsumerFlags, FlagsRow
from sursa_inbox.storage.table import compare_and_swap

ATTRIBUTE = "deployment"


def deployment_in(flags: ConsumerFlags) -> Deployment | None:
    """None until a processor has stored the list, which that of 0.1.0 never did."""
    return _load(flags.item[ATTRIBUTE]) if ATTRIBUTE in flags.item else None


class Deployments:
    def __init__(self, row: FlagsRow) -> None:
        self._row = row

    def read(self) -> Deployment | None:
        return deployment_in(self._row.read())

    def change(self, flags: ConsumerFlags, step: Callable[[Deployment], Deployment]) -> Deployment:
        """`flags` is the row as the caller has just read it."""

        def step_text(text: str | None) -> str | None:
            changed = step(found := _load(text) if text else Deployment())
            return text if text and changed == found else formats.processing.DEPLOYMENT.dump(changed)

        def write(read: str | None, changed: str | None) -> str | None:
            self._row.swap(ATTRIBUTE, read, changed or "")
            return changed

        text = compare_and_swap(
            flags.item.get(ATTRIBUTE), step_text, write, lambda item: (item or {}).get(ATTRIBUTE)
        )
        return _load(text)


_load = lru_cache(maxsize=4)(formats.processing.DEPLOYMENT.load)
