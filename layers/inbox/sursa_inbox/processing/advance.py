"""Taking some lanes one call further: gather their next events, make the call, and file its results."""

import json
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta

from sursa_inbox import clock
from sursa_inbox.consumers.calls import Failed, GaveUp, Later, ReadRequest
from sursa_inbox.model.envelope import read_body
from sursa_inbox.processing.backlog import Backlog
from sursa_inbox.processing.call import HandlerCall, note_failures
from sursa_inbox.processing.limits import ByteBudget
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
            self._call.make([share for _, share in gathered], self._synced_at)
        width = max(WIDTH // max(len(gathered), 1), 1)
        side_by_side(lambda pair: self._attempt(pair[0], lambda: pair[0].conclude(pair[1], width)), gathered)
        if not any(share.results for _, share in gathered):
            note_failures(self._call.invocation, self._spec, self._unreadable)

    @property
    def _synced_at(self) -> datetime | None:
        return self._began if self._spec.mirrors and self._spec.batch_size else None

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
            self._spec, room, ByteBudget() if self._synced_at else self._budget, probe=self._call.probe
        )
        if share and (self._synced_at is None or self._read_object(backlog, share)):
            self._shares[backlog.lane.partition] = share

    def _read_object(self, backlog: Backlog, share: Share) -> bool:
        """A read that fails is that object's failure alone."""
        turn = share.turns[0]
        subject = read_body(turn.lookup.body, clock.now()).object
        assert subject is not None
        answer = turn.lookup.answer(ReadRequest(*subject))
        if not isinstance(answer, Failed | Later | GaveUp):
            turn.current = answer
            return self._budget.take(len(turn.lookup.body) + len(json.dumps(answer)))
        self._throttled |= isinstance(answer, Later) and turn.lookup.belief is None
        if isinstance(answer, Failed):
            answer = replace(answer, cause="the object could not be read")
            self._unreadable.append(share)
        share.claim(1)
        if share.is_claimed:
            share.called = True
            share.record(0, answer, self._began, clock.now(), share.read.batch_limit)
        backlog.conclude(share)
        return False
