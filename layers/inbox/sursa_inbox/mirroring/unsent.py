"""Has a mirror read an object again when the feed shows an event on it that the endpoint was not sent."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from sursa_inbox import clock
from sursa_inbox.aws.queue import Queue
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.envelope import Envelope
from sursa_inbox.model.keys import digest
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.mirrors.sync_request import SyncRequest
from sursa_inbox.storage.events import Events
from sursa_inbox.storage.lanes import Lanes
from sursa_inbox.storage.mirrors import Mirrors
from sursa_inbox.storage.objects import Objects


@dataclass(frozen=True)
class Unsent:
    """An event from the feed that is not handed over."""

    envelope: Envelope
    explains_absence: bool
    moved_out: bool  # its data places the object outside the collections or tags
    collection: str | None = None  # in which its data places the object


@dataclass(frozen=True)
class MirrorWatch:
    objects: Objects
    lanes: Lanes
    events: Events
    mirrors: Mirrors
    queue: Queue

    def note_unsent(self, events: Iterable[Unsent]) -> None:
        """Nothing is stored about an object that the inbox has never had. A repeat changes nothing."""
        by_object: defaultdict[str, list[Unsent]] = defaultdict(list)
        for event in sorted(events, key=lambda each: (each.envelope.created_at, each.envelope.id)):
            if event.envelope.object:
                by_object[event.envelope.partition].append(event)
        deployed = self.mirrors.deployed() if by_object else None
        for partition, unsent in by_object.items():
            if not self.objects.is_known(partition):
                continue
            # First the explanation, since the read that follows may need it.
            for newest in [each for each in unsent if each.explains_absence][-1:]:
                self.objects.note_hidden(partition, newest.envelope.created_at, by_move=newest.moved_out)
            placed = [
                (each.envelope.created_at, each.collection)
                for each in unsent
                if each.collection and not each.explains_absence
            ]
            if placed:  # it may have moved, so where it was last seen no longer explains a 404
                self.objects.note_unsent(partition, *placed[-1])
            for name, lane in self.lanes.of(partition).items():
                if lane.copy.is_mirror and self._may_read(lane, deployed):
                    self._request_read(name, unsent[-1].envelope)

    def _may_read(self, lane: Lane, deployed: dict[str, Spec] | None) -> bool:
        """An unsent event is no proof that the endpoint may see an object, so adding one needs consent."""
        if deployed is not None and lane.consumer not in deployed:
            return False
        if lane.copy.is_held or lane.copy.left_by_scope or lane.backlog:
            return True
        view, record = self.mirrors.view.read(), self.mirrors.record(lane.consumer).read()
        return deployed is not None and self.mirrors.has_consent(deployed[lane.consumer], view, record)

    def _request_read(self, mirror: str, cause: Envelope) -> None:
        assert cause.object is not None
        name = f"sync-{digest(f'{mirror} {cause.id}')[:24]}"
        request = SyncRequest(changes_only=True).stored(name, mirror, cause.object, clock.now())
        if self.events.add(request) is None:
            self.queue.notify_all([cause.partition])
