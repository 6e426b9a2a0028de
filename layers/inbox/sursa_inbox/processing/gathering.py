"""Gathering the events of one call from its lanes. An error on one lane leaves that lane out, and no other."""

import json
from collections.abc import Sequence
from datetime import timedelta

from sursa_inbox import clock
from sursa_inbox.consumers.calls import Failed
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.processing.drain import Drain, read_first_rows
from sursa_inbox.processing.invocation import Invocation
from sursa_inbox.processing.mirror_read import read_for_call
from sursa_inbox.processing.open_lane import ByteBudget, OpenLane
from sursa_inbox.processing.share import Share
from sursa_inbox.side_by_side import side_by_side

READ_FOR = timedelta(seconds=10)  # the objects of a mirror's batch that are not read by then go in the next


class Gathering:
    def __init__(self, invocation: Invocation, spec: Spec, *, probe: bool) -> None:
        self._invocation, self._spec, self._probe = invocation, spec, probe
        self.budget = ByteBudget()
        self.unreadable: list[Share] = []  # those of a mirror whose object could not be read
        self.is_throttled = False  # by Sursa, which holds the consumer
        self._began = clock.now()

    def gather(self, rooms: Sequence[tuple[OpenLane, int]]) -> list[tuple[OpenLane, Share]]:
        """`rooms` pairs each lane with the most events that it may put in."""
        if len(rooms) > 1:
            read_first_rows(self._invocation, [lane for lane, _ in rooms if isinstance(lane, Drain)])
        # The first lane has the first claim on the bytes, so that a large event is not left out for ever.
        shares = [self._attempt(rooms[0]), *side_by_side(self._attempt, rooms[1:])]
        return [(lane, share) for (lane, _), share in zip(rooms, shares, strict=True) if share]

    def _attempt(self, lane_and_room: tuple[OpenLane, int]) -> Share | None:
        (lane, room), spec = lane_and_room, self._spec
        if self.budget.is_spent or self.is_throttled or clock.now() - self._began > READ_FOR:
            return None
        with self._invocation.surviving_errors(lane.partition, spec.label):
            share = lane.gather(spec, room, ByteBudget() if spec.mirrors else self.budget, probe=self._probe)
            return share if share and (not spec.mirrors or self._read_object(lane, share)) else None
        lane.give_up()
        return None

    def _read_object(self, lane: OpenLane, share: Share) -> bool:
        """A read that fails is that object's failure alone."""
        turn = share.turns[0]
        if read_for_call(share):
            return self.budget.take(len(turn.reader.body) + len(json.dumps(turn.current, default=str)))
        self.is_throttled |= turn.reader.is_throttled
        self.unreadable += [share] if isinstance(turn.current, Failed) else []
        lane.conclude(share)
        return False
