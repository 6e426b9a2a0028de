"""Each consumer's circuit breaker and hold."""

from datetime import datetime

from sursa_inbox.model.consumers.consumer_state import ConsumerState
from sursa_inbox.storage.flags import ConsumerFlags, FlagsRow, object_mark
from sursa_inbox.storage.pauses import paused_in


def state_in(flags: ConsumerFlags, consumer: str) -> ConsumerState:
    return ConsumerState(
        paused=consumer in paused_in(flags),
        failing_objects=len(flags.members(f"failing:{consumer}")),
        held_until=flags.time(f"rest:{consumer}"),
    )


class ConsumerStates:
    def __init__(self, row: FlagsRow) -> None:
        self._row = row

    def of(self, consumer: str) -> ConsumerState:
        return state_in(self._row.read(), consumer)

    def note_failure(self, consumer: str, *partitions: str) -> ConsumerFlags:
        marks = set(map(object_mark, partitions))
        return self._row.update({}, add={f"failing:{consumer}": marks})

    def close_breaker(self, consumer: str) -> ConsumerFlags:
        return self._row.update({f"failing:{consumer}": None})

    def hold(self, consumer: str, until: datetime) -> None:
        """A shorter wait that is asked for meanwhile does not end a longer one."""
        self._row.advance(f"rest:{consumer}", until)

    def reset(self, consumer: str) -> None:
        """An operator says that it can run now."""
        self._row.update({f"failing:{consumer}": None, f"rest:{consumer}": None})
