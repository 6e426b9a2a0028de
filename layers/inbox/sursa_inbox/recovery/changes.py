"""Finding the events about the endpoint that the inbox did not cause. Any of them may be a disabling."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from sursa_inbox.model.endpoint.connection import Connection, Endpoint
from sursa_inbox.model.events.envelope import Envelope
from sursa_inbox.model.keys import key, stamp
from sursa_inbox.model.recovery.expected_event import ExpectedEvent, explanation
from sursa_inbox.model.recovery.window import Progress
from sursa_inbox.recovery.feed_index import events_of, key_as_test
from sursa_inbox.storage.events import Events
from sursa_inbox.storage.expected_events import ExpectedEvents
from sursa_inbox.sursa import replies


def new_pause(
    before: Connection, endpoint: Endpoint, progress: Progress, now: datetime
) -> ExpectedEvent | None:
    """Paused counts as live, so the event that a pause or its end may leave is no change."""
    was = before.seen.status if before.seen else "active"
    if (was == "paused") == (endpoint.status == "paused"):
        return None
    return ExpectedEvent(f"pause-{stamp(progress.last_look)}", progress.last_look, now)


class EndpointChanges:
    """With `remember`, it stores which event a call explains, so that no later run uses that call again."""

    def __init__(
        self,
        stored: ExpectedEvents,
        events: Events,
        endpoint_ids: Iterable[str],
        *,
        remember: bool,
        pause: ExpectedEvent | None = None,
    ) -> None:
        self._stored, self._events, self._remember, self._pause = stored, events, remember, pause
        self._endpoint_ids = set(endpoint_ids)

    def among(self, items: list[object]) -> list[datetime]:
        """The times of the changes on a page of the feed."""
        about = [each for each, _ in events_of(items) if replies.webhook_of(each) in self._endpoint_ids]
        tests = self._events.summaries([key_as_test(each) for each in about])
        changes = []
        # Tests come first, and use up their calls, which must not be left to explain something else.
        for event in sorted(about, key=lambda each: (key_as_test(each) not in tests, each.created_at)):
            is_explained = not replies.says_disabled(event.type) and self._explain(event)
            if not (is_explained or key_as_test(event) in tests):
                changes.append(event.created_at)
        return changes

    def _explain(self, event: Envelope) -> bool:
        found = explanation(self._expected.values(), key(event.id), event.created_at)
        if found and found.event_id is None:
            self._expected[found.name] = used = replace(found, event_id=key(event.id))
            if self._remember:
                self._stored.put(used)
        return found is not None

    @cached_property
    def _expected(self) -> dict[str, ExpectedEvent]:
        return {each.name: each for each in (self._pause, *self._stored.all()) if each}
