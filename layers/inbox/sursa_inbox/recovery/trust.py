"""The evidence that `--trust-scope` accepts in place of a delivery: an event's own data, or its object."""

from dataclasses import dataclass, field

from sursa_inbox.errors import AssumptionError, SursaRefused, SursaUnavailable
from sursa_inbox.model.endpoint.scope import Location, Scope, Verdict
from sursa_inbox.model.events.envelope import Envelope
from sursa_inbox.model.keys import key
from sursa_inbox.sursa import replies
from sursa_inbox.sursa.api import Reader
from sursa_inbox.telemetry import logger

Subject = tuple[str, str]


@dataclass
class Trust:
    scopes: list[Scope]
    reader: Reader | None
    failed_before: frozenset[str]  # object types of which a read has failed an earlier run
    failed_now: set[str] = field(default_factory=set)
    gave_up: bool = False  # an event was withheld only because its object could not be asked for
    _reads: dict[Subject, Location | str] = field(default_factory=dict)

    def forget_reads(self) -> None:
        self._reads.clear()

    def doubt(self, envelope: Envelope, object_type: str, said: Location) -> str | None:
        """Why there is no proof that the event is visible, or None if there is."""

        def is_visible(read: Location | None) -> bool:
            verdicts = (scope.judge(envelope.type, object_type, said, read) for scope in self.scopes)
            return min(verdicts) is Verdict.VISIBLE

        if is_visible(None):
            return None
        if envelope.object is None:
            return "it has no object to read"
        if envelope.object not in self._reads:
            self._reads[envelope.object] = self._read(envelope.object)
        if isinstance(read := self._reads[envelope.object], str):
            return read
        return None if is_visible(read) else "its object is not plainly in scope"

    def _read(self, subject: Subject) -> Location | str:
        """Where the object is, or why it cannot be read. One odd object must not stop all recovery."""
        if self.reader is None:
            self.gave_up = True
            return "there is no reader key"
        try:
            return replies.location(self.reader.read(*subject))
        except SursaRefused as refusal:
            if refusal.status == 401:  # that says nothing about the object
                raise
            self.gave_up |= refusal.status == 403  # the key may not read this type at all
            return f"the reader key does not see its object ({refusal.status})"
        except SursaUnavailable as error:
            if error.status == 429:
                raise
            if key(subject[0]) not in self.failed_before:
                self.failed_now.add(key(subject[0]))
                raise
            self.gave_up = True
            return f"reads of its object keep failing. {error}"
        except AssumptionError as error:
            logger.error("object_unreadable", reason=str(error))
            self.gave_up = True
            return f"its object cannot be read. {error}"
