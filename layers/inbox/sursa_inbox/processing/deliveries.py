"""Whether the event that would cancel a timer may still be on its way."""

from datetime import datetime, timedelta
from itertools import islice

from sursa_inbox import clock, threads
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.events.stored_event import Source
from sursa_inbox.model.lanes.replay import is_event
from sursa_inbox.model.lanes.timer_rules import Deliveries

FRESH_FOR = timedelta(seconds=4)
PAUSE_FRESH_FOR = timedelta(seconds=30)  # the reconciler looks only every 15 minutes
NEWEST_READ = 10  # Sursa sends one event at a time, in order, so the last to arrive have the newest


class DeliveryWatch:
    """The timers of one invocation share its readings."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._lock = threads.lock()
        self._readings: dict[bool, tuple[datetime, Deliveries]] = {}

    def read(self, *, with_time: bool) -> Deliveries:
        with self._lock:
            now, last = clock.now(), self._readings.get(with_time)
            if last is None or now - last[0] > (FRESH_FOR if with_time else PAUSE_FRESH_FOR):
                deliveries = Deliveries(self._is_paused(), self._complete_through() if with_time else None)
                self._readings[with_time] = last = now, deliveries
            return last[1]

    def _is_paused(self) -> bool:
        connection = self._inbox.setup.connection.read()
        return bool(connection and connection.live and connection.seen and connection.seen.status == "paused")

    def _complete_through(self) -> datetime | None:
        history, progress = self._inbox.history, self._inbox.setup.progress.read()
        arrivals = islice(history.received(newest_first=True, page=NEWEST_READ), NEWEST_READ)
        rows = history.read(each.key for each in arrivals if each.source is Source.DELIVERY)
        times = [row.created_at for row in rows if is_event(row)] + (
            [progress.checkpoint] if progress else []
        )
        return max(times, default=None)
