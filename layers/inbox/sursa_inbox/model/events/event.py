"""The event as a handler sees it."""

import json
from datetime import datetime
from typing import Any, Generic, Self, cast

from pydantic import BaseModel, ConfigDict, SerializeAsAny
from typing_extensions import TypeVar

from sursa_inbox.errors import GiveUp, InboxError
from sursa_inbox.model.events.envelope import Unreadable, read_fields

Data = TypeVar("Data", default=dict[str, Any] | None)


class _Open(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", hide_input_in_errors=True)

    @classmethod
    def _unchecked(cls, fields: dict[str, Any]) -> Self:
        # Validation refuses text that JSON allows, such as a lone surrogate, and an authentic event must run.
        known = {name: fields[name] for name in cls.model_fields if name in fields}
        model = cast(Self, cls.model_construct(**known))
        assert model.model_extra is not None
        model.model_extra.update({name: fields[name] for name in fields if name not in cls.model_fields})
        return model


class EventObject(_Open):
    """What the event is about. An id that came as a number is text here."""

    type: str | None = None
    id: str


class Event(_Open, Generic[Data]):
    """One event from Sursa. Fields that are not named here are kept as attributes too.

    A handler whose first parameter is annotated with `Event[Model]` gets `data` as that pydantic model.
    """

    id: str
    type: str
    created_at: datetime
    # Unchecked fields may hold another type, and pydantic's warning about that would quote the value in the log.
    org_id: SerializeAsAny[int | None] = None
    api_version: SerializeAsAny[str | None] = None
    sequence: int | None = None
    object: EventObject | None = None
    data: SerializeAsAny[Data] = cast(Any, None)

    @property
    def object_id(self) -> str:
        if self.object is None:
            raise GiveUp(f"An event of type {self.type} has come with no object. Check `event.object` first.")
        return self.object.id

    @classmethod
    def from_body(cls, body: bytes | str, sequence: int | None = None) -> Self:
        """Read a raw body. `sequence` stands in where the body has none, as one from the feed does."""
        fields = json.loads(body)
        envelope = read_fields(fields)
        if isinstance(envelope, Unreadable):
            raise InboxError(f"This is not an event: {envelope.reason}.")
        subject = None
        if envelope.object:
            known = {"type": envelope.object[0] or None, "id": envelope.object[1]}
            subject = EventObject._unchecked(fields["object"] | known)
        read = {
            "id": envelope.id,
            "created_at": envelope.created_at,
            "sequence": sequence if envelope.sequence is None else envelope.sequence,
            "object": subject,
        }
        return cls._unchecked(fields | read)
