"""An endpoint: its scope, its secrets and its line of deliveries."""

from collections import deque
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from random import Random

from .access import Place, matches
from .responses import Json, Response
from .retries import retry_at

FAILURES_TO_PAUSE = 10


@dataclass(eq=False)
class Delivery:
    id: int
    event_id: str
    sequence: int
    created_at: datetime
    due_at: datetime
    status: str = "pending"
    answers: list[int] = field(default_factory=list)
    # A redelivery starts this again, while `answers` keeps the whole history.
    attempts: int = 0


@dataclass(eq=False)
class Endpoint:
    id: str
    url: str
    secret: str = field(repr=False)
    events: list[str]
    collections: list[str] | None
    tags: list[str] | None
    role: str
    data_profile: str | None
    payload: str
    description: str = ""
    status: str = "active"
    rotations: int = 0
    failures_in_a_row: int = 0
    previous_secret: tuple[str, datetime] | None = field(default=None, repr=False)
    deliveries: list[Delivery] = field(default_factory=list, repr=False)
    line: deque[Delivery] = field(default_factory=deque, repr=False)

    def wants(self, event_type: str, place: Place) -> bool:
        lacks_tag = place.object_type == "card" and self.tags and set(self.tags).isdisjoint(place.tags)
        return (
            not lacks_tag
            and matches(self.events, event_type)
            and place.visible_to(self.role, self.collections, self.data_profile)
        )

    def valid_secrets(self, now: datetime) -> list[str]:
        match self.previous_secret:
            case (secret, until) if now < until:
                return [self.secret, secret]
        return [self.secret]

    def rotate(self, secret: str, overlap: timedelta, now: datetime) -> None:
        self.previous_secret = (self.secret, now + overlap)
        self.secret = secret
        self.rotations += 1

    def next_delivery(self) -> Delivery | None:
        return self.line[0] if self.line and self.status == "active" else None

    def requeue(self, delivery: Delivery, now: datetime) -> None:
        delivery.due_at = now
        if delivery.status != "pending":
            delivery.status, delivery.attempts = "pending", 0
            self.line.append(delivery)

    def resume(self, now: datetime) -> None:
        self.status, self.failures_in_a_row = "active", 0
        if self.line:
            self.line[0].due_at = now

    def settle(self, response: Response, now: datetime, rng: Random) -> None:
        """Apply the receiver's response to the delivery at the head of the queue."""
        delivery = self.line[0]
        delivery.answers.append(response.status)
        delivery.attempts += 1
        if 200 <= response.status < 300:
            self.failures_in_a_row = 0
            self.line.popleft().status = "succeeded"
            return
        self.failures_in_a_row += 1
        if response.status == 410:
            self.status = "disabled"
        elif self.failures_in_a_row >= FAILURES_TO_PAUSE:
            self.status = "paused"
        if due_at := retry_at(delivery.attempts, response, now, rng):
            delivery.due_at = due_at
        else:
            self.line.popleft().status = "exhausted"

    def body_for(self, event: Json, sequence: int, *, test: bool = False) -> Json:
        body = {**event, "sequence": sequence, "payload": self.payload, "test": test}
        if self.payload == "thin":
            body.pop("data", None)
        return body
