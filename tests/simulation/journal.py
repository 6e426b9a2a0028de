"""What Sursa did, what the operator asked for and what the handlers saw. Ticks put it all in one order."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise

from sursa_inbox_tools.simulator.access import Place

NEVER = float("inf")
SECOND = timedelta(seconds=1)  # Sursa dates its events no more finely


@dataclass(eq=False)
class Sent:
    id: str
    type: str
    object: str
    second: str
    sequence: int
    meant: bool  # Sursa made a delivery of it
    allowed: bool  # or else the endpoint may see everything
    in_scope: bool  # it is meant, or would be if the endpoint were not disabled
    in_masks: bool
    never_outside: bool  # by its type, collection and tags, whichever of its scopes the endpoint has
    late_in_feed: bool
    emitted: int  # a tick
    emitted_at: datetime
    tried: float = NEVER  # the ticks of its first delivery, and of its first 2xx
    acknowledged: float = NEVER
    acknowledged_at: datetime | None = None

    @property
    def object_type(self):
        return self.type.partition(".")[0]

    @property
    def text(self):
        """Stands in its data and in handlers' errors, so that a copy can be found."""
        return f"<text of {self.sequence}>"

    def __repr__(self):
        ticks = f"emitted {self.emitted}, tried {self.tried}, acknowledged {self.acknowledged}"
        return f"<{self.type} {self.sequence} of {self.object} at {self.second}, {self.id[:10]}, {ticks}>"


@dataclass(eq=False)
class Run:
    consumer: str
    late: str  # in the code that ran
    event: Sent
    order: str
    replay: str | None
    tick: int
    invoked: int  # when its processor started
    at: datetime
    succeeded: bool = False
    crashed: bool = True  # between the handler's return and the write that releases its lane
    timer: str | None = None
    key: str = ""


@dataclass(eq=False)
class StepRun:
    """A step's function was called."""

    run: Run
    name: str
    returned: float = NEVER  # the tick at which `context.step` gave its result


@dataclass(frozen=True)
class Waits:
    """A debounce or a timer, as it is declared."""

    types: tuple[str, ...]
    seconds: int
    unless: tuple[str, ...]
    longest: int = 0
    others: tuple[str, ...] = ()  # the types of the consumer's other handler


@dataclass(eq=False)
class LimitedCall:
    """A call of a consumer with limits, which are those of the code that ran."""

    consumer: str
    at: datetime
    interval: timedelta
    concurrency: float
    events: int
    size: int
    excess_bytes: int  # of its bodies, beyond what a batch may hold
    beside: tuple["LimitedCall", ...] = field(repr=False)  # the calls that were running when it started


@dataclass(frozen=True)
class Scope:
    """What the endpoint, or a reader key, may see from this tick on."""

    tick: int
    collections: tuple[str, ...]
    role: str
    data_profile: str | None
    tags: tuple[str, ...] = ()

    @property
    def audience(self):
        """The part that no object's fields can show."""
        return self.role, self.data_profile

    def excludes(self, card):
        """By its collection or its tags, which an event's data shows."""
        return card.fields is not None and (
            bool(self.collections and card.place.collection not in self.collections)
            or bool(self.tags and set(self.tags).isdisjoint(card.place.tags))
        )

    def sees(self, card):
        return (
            card.fields is not None
            and card.place.visible_to(self.role, self.collections, self.data_profile)
            and not (self.tags and set(self.tags).isdisjoint(card.place.tags))
        )


@dataclass(eq=False)
class CardState:
    """A card from this tick on."""

    tick: int
    fields: dict | None = None  # None: it does not exist
    place: Place | None = field(default=None, repr=False)
    event: Sent | None = None


@dataclass(eq=False)
class MirrorCall:
    card: str
    fields: dict | None
    tick: int
    invoked: int
    succeeded: bool = False


@dataclass
class Span:
    """A look at the endpoint, or a command."""

    began: int
    began_at: datetime
    ended: float = NEVER
    ended_at: datetime | None = None
    succeeded: bool = False


@dataclass
class Erasure:
    """One that the command reported as done."""

    event: Sent
    ended: int
    ended_at: datetime


@dataclass
class Pause:
    """From when the command returned, until a `resume` began."""

    consumer: str
    since: datetime
    until: float = NEVER  # a tick


@dataclass
class Journal:
    events: dict[str, Sent] = field(default_factory=dict)
    runs: list[Run] = field(default_factory=list)
    limited_calls: list[LimitedCall] = field(default_factory=list)
    debounce: Waits | None = None
    timers: dict[str, Waits] = field(default_factory=dict)
    has_handler_beside_timers: bool = False
    steps: list[StepRun] = field(default_factory=list)
    overlaps: list[Run] = field(default_factory=list)
    tests_run: set[str] = field(default_factory=set)
    skips: dict[tuple[str, str], int] = field(default_factory=dict)  # the last tick, by consumer and event
    replays: list[tuple[str, str, int]] = field(default_factory=list)  # consumer, event and tick
    strays: list[str] = field(default_factory=list)  # what handlers got as events, and Sursa never made
    cards: dict[str, list[CardState]] = field(default_factory=lambda: defaultdict(lambda: [CardState(0)]))
    scopes: list[Scope] = field(default_factory=list)
    keys: list[Scope] = field(default_factory=list)  # the reader keys that were stored
    mirror_calls: list[MirrorCall] = field(default_factory=list)
    full_syncs: list[Span] = field(default_factory=list)
    failed_reads: list[tuple[str, int]] = field(default_factory=list)  # card and tick
    lates: dict[str, set[str]] = field(default_factory=dict)  # what each consumer has been deployed with
    skips_until: dict[str, float] = field(default_factory=dict)  # when its last code with late="skip" ended
    joined: dict[str, float] = field(default_factory=dict)  # the tick from which an added one is owed events
    looks: list[Span] = field(default_factory=list)  # `connect`, and the reconciler's runs that succeeded
    administered: list[datetime] = field(default_factory=list)  # when a person acted on the endpoint
    leaps: list[int] = field(default_factory=list)  # the ticks at which the clock skipped an idle time
    pauses: list[Pause] = field(default_factory=list)
    refused_replays: set[tuple[str, str]] = field(
        default_factory=set
    )  # as logged: the consumer and the object
    erasures: list[Erasure] = field(default_factory=list)
    # These two include commands that were cut short.
    maybe_erased: set[Sent] = field(default_factory=set)
    objects_erased: dict[str, str] = field(default_factory=dict)  # the last second

    @property
    def a_card_was_read(self):
        return any(call.fields for call in self.mirror_calls)

    def may_be_erased(self, event):
        return event in self.maybe_erased or event.second <= self.objects_erased.get(event.object, "")

    def looks_around(self, event):
        """Each pair of looks that may enclose it, or none if the administrator acted between any pair.

        Sursa dates it to the second, so it may as well have come on either side of a look of that second.
        """
        second = datetime.fromisoformat(event.second)
        same_second = [
            look.began if look.began < event.emitted else look.ended + 1
            for look in self.looks[1:]  # before the first there was no endpoint
            if second <= look.began_at < second + SECOND
        ]
        pairs = [self.quiet_looks_around(tick) for tick in (event.emitted, *same_second)]
        return pairs if all(pairs) else []

    def quiet_looks_around(self, tick):
        before = [look for look in self.looks if look.ended < tick][-1:]
        after = [look for look in self.looks if look.began > tick][:1]
        if not (before and after):
            return None
        start, end = before[0].began_at - SECOND, after[0].ended_at + SECOND
        return None if any(start <= at <= end for at in self.administered) else (start, end)

    def feed_unread(self, since, span):
        """Whether the inbox was at work, after that tick, with no reading of the feed for so long."""
        return any(
            after.ended > since
            and after.ended_at - before.began_at > span
            and not any(before.began < tick < after.ended for tick in self.leaps)
            for before, after in pairwise(self.looks)
        )


def during(history, start, end=NEVER):
    """The entries of a history that held at some time between these ticks."""
    earlier = [each for each in history if each.tick <= start][-1:]
    return earlier + [each for each in history if start < each.tick <= end]


def at(history, tick):
    return during(history, tick, tick)[0]
