"""Finding every stored event that may cancel a lane's work."""

from datetime import datetime

from sursa_inbox import clock
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.consumers.deployment import Deployment
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.order import OrderKey
from sursa_inbox.model.events.stored_event import Outcome, State, StoredEvent, event_sort
from sursa_inbox.model.lanes import debounce, timer_rules
from sursa_inbox.model.lanes.cancellers import Cancellers, with_event
from sursa_inbox.model.lanes.decision import Ending
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.lanes.replay import is_event
from sursa_inbox.model.lanes.timers import Timer
from sursa_inbox.scheduler.moment import LONG_AGO
from sursa_inbox.scheduler.tuning import FRESH_FOR

Found = list[tuple[str, OrderKey]]  # each with its type


class StoredCancellers:
    """The lane has those that are filed. A pass writes it before the event, so none is missed between the two."""

    def __init__(self, inbox: Inbox, deployment: Deployment, spec: Spec, partition: str) -> None:
        self._inbox, self._spec, self._partition = inbox, spec, partition
        self._noted_from = deployment.notes_cancellers_from(spec.name)
        self._history: Found | None = None
        self._unfiled: Found = []
        self._listed_at = LONG_AGO

    def filed(self, lane: Lane, created_at: datetime) -> Cancellers:
        """What may cancel an event of that time. One older than the `unless` needs the object's history."""
        if created_at > self._noted_from:
            return lane.cancellers
        if self._history is None:
            rows = filter(is_event, self._inbox.history.of_object(self._partition))
            self._history = [(row.type, row.order_key) for row in rows]
        return self._with(lane.cancellers, self._history)

    def stored(self, lane: Lane, created_at: datetime) -> Cancellers:
        self._list_unfiled()
        return self._with(self.filed(lane, created_at), self._unfiled)

    def ending_of(self, run: StoredEvent, lane: Lane, *, reread: bool = False) -> Ending | None:
        """Whether a timer or a debounced event is cancelled. It is asked just before each attempt."""
        spec, timer = self._spec, Timer.of_run(run, lane.consumer)
        rule = spec.timer(timer.name) if timer else debounce.rule_of(run, spec)
        if not (rule and rule.unless):
            return None
        self._list_unfiled()
        lane = self._inbox.lanes.get(lane.partition, lane.consumer) if reread else lane
        if timer is None:
            return debounce.cancellation(run, spec, self.stored(lane, run.created_at))
        # A tie of its own type was decided when the timer was set. Sequences that came since must not leave none.
        timer, known = lane.timers.get(timer.id) or timer, dict(self.stored(lane, timer.event.created_at))
        if (rival := known.get(kind := timer.type.lower())) and rival.created_at == timer.event.created_at:
            known[kind] = lane.cancellers.get(kind, timer.event)
        by = timer_rules.canceller(timer, spec, known)
        return Ending(Outcome.CANCELLED, by) if by else None

    def _list_unfiled(self) -> None:
        if clock.now() - self._listed_at > FRESH_FOR / 2:
            self._listed_at = clock.now()
            entries = self._inbox.events.open(self._partition, State.NEW)
            keys = [
                (self._partition, event_sort(each.order_key.id))
                for each in entries
                if self._spec.is_cancelled_by(each.type) and not each.is_sync_request
            ]
            # The index lacks their versions, which may order a tie.
            self._unfiled = [(row.type, row.order_key) for row in self._inbox.history.read(keys)]

    def _with(self, known: Cancellers, events: Found) -> Cancellers:
        for event_type, event in events:
            known = with_event(known, event_type, event) if self._spec.is_cancelled_by(event_type) else known
        return known
