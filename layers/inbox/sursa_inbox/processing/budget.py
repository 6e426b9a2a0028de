"""How one invocation of the processor shares out its time."""

from collections import Counter
from datetime import datetime, timedelta

from sursa_inbox import clock
from sursa_inbox.model.spec import Spec

RESERVE = timedelta(seconds=10)  # for the writes after the last handler
SHARE = timedelta(seconds=30)  # for a backlog, and for one object while others in the batch wait
AFTER_A_BACKLOG = timedelta(seconds=5)  # for that object's new events
TIMEOUTS_PER_BATCH = 2


class Budget:
    def __init__(self, deadline: datetime) -> None:
        self.ends = deadline - RESERVE
        self.timeouts: Counter[str] = Counter()

    def allows(self, spec: Spec) -> bool:
        """A handler starts only if all its timeout remains, and a hanging one leaves time for others."""
        fits = clock.now() + timedelta(seconds=spec.timeout) <= self.ends
        return fits and self.timeouts[spec.name] < TIMEOUTS_PER_BATCH
