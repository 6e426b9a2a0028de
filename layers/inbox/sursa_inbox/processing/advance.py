"""Taking some lanes one call further: gather their next events, make the call, and file its results."""

import json
from collections.abc import Callable
from datetime import timedelta

from sursa_inbox import clock
from sursa_inbox.consumers.calls import Failed, Later
from sursa_inbox.processing.backlog import Backlog
from sursa_inbox.processing.call import HandlerCall, note_failures
from sursa_inbox.processing.limits import ByteBudget
from sursa_inbox.processing.mirror_read import read_for_call
from sursa_inbox.processing.share import Share
from sursa_inbox.processing.tasks import WIDTH, side_by_side

READ_FOR = timedelta(seconds=10)  # the objects of a mirror's batch that are not read by then go in the next


class Advance:
    """An error on one lane leaves that lane out, and no other."""

    def __init__(self, call: HandlerCall, rooms: list[tuple[Backlog, int]]) -> None:
        """With each backlog, the most events that it may put in the call."""
        self._call, self._spec = call, call.spec
        self._rooms = rooms
        self._budget = ByteBudget()
        self._shares: dict[str, Share] = {}
        self._unreadable: list[Share] = []
        self._began = clock.now()
        self._throttled = False

    def run(self) -> None:
        # The first lane has the first claim on the bytes, so that a large event is not left out for ever.
        for rooms in (self._rooms[:1], self._rooms[1:]):
            side_by_side(lambda room: self._attempt(room[0], lambda: self._gather(*room)), rooms)
        gathered = [
            (backlog, share)
            for backlog, _ in self._rooms
            if (share := self._shares.get(backlog.lane.partition))
        ]
        if gathered:
            self._call.make([share for _, share in gathered])
        width = max(WIDTH // max(len(gathered), 1), 1)
        side_by_side(lambda pair: self._attempt(pair[0], lambda: pair[0].conclude(pair[1], width)), gathered)
        if not any(share.results for _, share in gathered):
            note_failures(self._call.invocation, self._spec, self._unreadable)

    def _attempt(self, backlog: Backlog, work: Callable[[], None]) -> None:
        with self._call.invocation.surviving_errors(backlog.lane.partition, self._spec.label):
            work()
            return
        backlog.give_up()

    def _gather(self, backlog: Backlog, room: int) -> None:
        backlog.called = False
        if self._budget.is_spent or self._throttled or clock.now() - self._began > READ_FOR:
            return
        share = backlog.gather(
            self._spec, room, ByteBudget() if self._spec.mirrors else self._budget, probe=self._call.probe
        )
        if share and (not self._spec.mirrors or self._read_object(backlog, share)):
            self._shares[backlog.lane.partition] = share

    def _read_object(self, backlog: Backlog, share: Share) -> bool:
        """A read that fails is that object's failure alone."""
        turn = share.turns[0]
        if read_for_call(share):
            return self._budget.take(len(turn.reader.body) + len(json.dumps(turn.current, default=str)))
        self._throttled |= isinstance(turn.current, Later) and turn.reader.belief is None
        self._unreadable += [share] if isinstance(turn.current, Failed) else []
        backlog.conclude(share)
        return False
