"""Judges a schedule by what Sursa sent, what the operator asked for and what the handlers saw."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise

NEVER = float("inf")


class Violation(AssertionError):
    pass


@dataclass(eq=False)
class Sent:
    id: str
    object: str
    second: str
    sequence: int
    meant: bool  # Sursa made a delivery of it
    allowed: bool  # or else the endpoint may see everything
    never_outside: bool  # in a collection that the endpoint has had all along
    late_in_feed: bool
    emitted: int  # a tick
    tried: float = NEVER  # the ticks of its first delivery, and of its first 2xx
    acknowledged: float = NEVER

    @property
    def text(self):
        """Stands in its data and in handlers' errors, so that a copy can be found."""
        return f"<text of {self.sequence}>"

    def __repr__(self):
        ticks = f"emitted {self.emitted}, tried {self.tried}, acknowledged {self.acknowledged}"
        return f"<event {self.sequence} of {self.object} at {self.second}, {self.id[:10]}, {ticks}>"


@dataclass(eq=False)
class Run:
    consumer: str
    late: str  # in the code that ran
    event: Sent
    order: str
    replay: str | None
    tick: int
    invoked: int  # when its processor started
    succeeded: bool = False
    crashed: bool = True  # between the handler's return and the next write to its lane


@dataclass(eq=False)
class LimitedCall:
    """A call of a consumer with limits, which are those of the code that ran."""

    consumer: str
    at: datetime
    interval: timedelta
    concurrency: float
    events: int
    size: int
    beside: tuple["LimitedCall", ...] = field(repr=False)  # the calls that were running when it started


@dataclass
class Sighting:
    """What the endpoint can see of a card from this tick on."""

    tick: int
    version: int | None
    event: Sent | None  # None: the endpoint was narrowed or widened
    newly_in_scope: bool  # by a widening


@dataclass
class Sync:
    card: str
    version: int | None
    tick: int
    invoked: int
    never_outside: bool  # the card is in a collection that the endpoint has had all along


@dataclass
class Erasure:
    """One that the command reported as done."""

    event: Sent
    ended: int


@dataclass
class Journal:
    events: dict[str, Sent] = field(default_factory=dict)
    runs: list[Run] = field(default_factory=list)
    limited_calls: list[LimitedCall] = field(default_factory=list)
    overlaps: list[Run] = field(default_factory=list)
    tests_run: set[str] = field(default_factory=set)
    tests_acknowledged: set[str] = field(default_factory=set)
    skips: dict[tuple[str, str], int] = field(default_factory=dict)  # the last tick, by consumer and event
    replays: list[tuple[str, str, int]] = field(default_factory=list)  # consumer, event and tick
    sightings: dict[str, list[Sighting]] = field(default_factory=lambda: defaultdict(list))
    syncs: list[Sync] = field(default_factory=list)
    lates: dict[str, set[str]] = field(default_factory=dict)  # what each consumer has been deployed with
    skips_until: dict[str, float] = field(default_factory=dict)  # when its last code with late="skip" ended
    joined: dict[str, float] = field(default_factory=dict)  # the tick from which an added one is owed events
    looks: list[tuple[int, int]] = field(default_factory=list)  # reconciler runs that read the endpoint
    was_disabled: bool = False
    unlimited: bool = False
    erasures: list[Erasure] = field(default_factory=list)
    # These two include commands that were cut short.
    maybe_erased: set[Sent] = field(default_factory=set)
    objects_erased: dict[str, str] = field(default_factory=dict)  # the last second

    def may_be_erased(self, event):
        return event in self.maybe_erased or event.second <= self.objects_erased.get(event.object, "")


def require(condition, promise, what, *values):
    if not condition:
        raise Violation(f"{promise}: {what.format(*values)}")


def check(journal, consumer, withheld):
    """For a consumer that takes every type, once it should have caught up."""
    require(not journal.overlaps, "P4", "two runs at once: {}", journal.overlaps)
    # Only its delivery marks an event as a test. Without one, an endpoint with no limits recovers it like any other.
    tests = journal.tests_run & journal.tests_acknowledged if journal.unlimited else journal.tests_run
    require(not tests, "P7", "a test event ran: {}", tests)
    events, runs = defaultdict(list), defaultdict(list)
    for event in journal.events.values():
        if event.allowed:
            events[event.object].append(event)
    for run in journal.runs:
        if run.consumer == consumer:
            require(run.event.allowed, "P7", "{} was not meant for the endpoint", run)
            if run.succeeded and not run.crashed:
                runs[run.event.object].append(run)
    for name, sent in events.items():
        excused = {
            e
            for e in sent
            if (consumer, e.id) in journal.skips
            or journal.may_be_erased(e)
            or (e.id in withheld and not e.meant)
            or e.emitted < journal.joined.get(consumer, 0)
        }
        _once(runs[name])
        _ordered(runs[name], sent, excused)
        _complete(runs[name], sent, journal.skips_until.get(consumer, 0), excused, consumer)
        if journal.lates[consumer] == {"skip"} and runs[name]:
            _ends_on_the_newest(runs[name], sent, excused, consumer)
    for name, event_id, tick in journal.replays:
        event = journal.events[event_id]
        if (
            name == consumer
            and journal.skips.get((consumer, event_id), 0) < tick
            and not journal.may_be_erased(event)
        ):
            ran = any(run.event is event and run.tick > tick for run in runs[event.object])
            require(ran, "P2", "the replay of {} in {} was lost", event, consumer)


def _once(runs):
    seen = set()
    for previous, run in zip([None, *runs], runs, strict=False):
        ran_before = any(event is run.event for event, _ in seen)
        repeated = (run.event, run.replay) in seen if run.replay else ran_before
        if repeated:
            tie = previous.event.second == run.event.second and previous.event.sequence < run.event.sequence
            require(run.late == "skip" and tie and not run.replay, "P3", "{} is a repeat", run)
        seen.add((run.event, run.replay))


def _ordered(runs, sent, excused):
    handled = []
    for previous, run in zip([None, *runs], runs, strict=False):
        event, late = run.event, run.late
        newer = [other for other in handled if other.sequence > event.sequence]
        if previous and previous.late == late == "skip" and not run.replay:
            newest = max(other.second for other in handled)
            skipped = any(other.second == newest for other in excused)
            # A newcomer that ties with the newest may take its place before the replay's last run.
            caught_up = newest in (handled[-1].second, event.second)
            require(caught_up or skipped, "P4", "a replay stopped short, before {}", run)
        if not run.replay and event not in handled:
            if any(other.second > event.second for other in newer):
                require(late == "deliver" and run.order == "late", "P4", "{} came after a newer event", run)
            elif newer:
                require(
                    run.order == "unsure" or (late, run.order) == ("deliver", "late"),
                    "P4",
                    "{} lost a tie unflagged",
                    run,
                )
            else:
                require(run.order != "late", "P4", "{} is flagged late, but is the newest so far", run)
            for older in sent:
                overtaken = older.sequence < event.sequence and older not in (*handled, *excused)
                if overtaken and not any(other.sequence > older.sequence for other in handled):
                    tie = (
                        older.second == event.second
                        and max(older.acknowledged, event.acknowledged) > run.invoked
                    )
                    # A newer delivery may make an event run before the older one has come by any route.
                    forced = older.acknowledged > run.invoked and any(
                        e.second >= event.second and e.tried < run.tick for e in sent
                    )
                    unknowable = older.late_in_feed and older.acknowledged > run.invoked
                    require(tie or forced or unknowable, "P4", "{} overtook {}", run, older)
        handled.append(event)


def _complete(runs, sent, skips_until, excused, consumer):
    handled = {run.event for run in runs}
    for event in sent:
        passed = event.emitted < skips_until and any(other.sequence > event.sequence for other in handled)
        promise = "P6" if event.acknowledged == NEVER else "P2"
        require(
            event in handled or event in excused or passed, promise, "{} never ran in {}", event, consumer
        )


def _ends_on_the_newest(runs, sent, excused, consumer):
    newest = max((run.event for run in runs), key=lambda event: event.sequence)
    tied = [event for event in sent if event.second == newest.second]
    knowable = all(event.acknowledged < NEVER for event in tied)
    right = runs[-1].event is newest if knowable else runs[-1].event in tied
    require(
        right or not excused.isdisjoint(tied),
        "P4",
        "{} ended on {}, not on {}",
        consumer,
        runs[-1].event,
        newest,
    )


def check_limits(journal):
    """Where a deploy has changed a limit between two calls, the looser one holds."""
    calls = defaultdict(list)
    for call in journal.limited_calls:
        calls[call.consumer].append(call)
        most = max(each.concurrency for each in (call, *call.beside))
        require(len(call.beside) < most, "concurrency", "{} started beside {}", call, call.beside)
        require(0 < call.events <= call.size, "size", "{} is empty or too large", call)
    for of_one_consumer in calls.values():
        for previous, call in pairwise(of_one_consumer):
            spaced = call.at - previous.at >= min(previous.interval, call.interval)
            require(spaced, "rate", "{} came too soon after {}", call, previous)


def check_scope(journal, withheld, stored):
    """`withheld` holds the ids that the inbox lists so, and `stored` is all that the table and bucket hold."""
    for event in journal.events.values():
        if not event.allowed:
            require(event.text not in stored, "P7", "the data of {} is stored", event)
        if event.meant:
            require(event.id not in withheld, "P6", "{} is withheld, though it has a delivery", event)
        elif event.never_outside and not event.allowed and not journal.may_be_erased(event):
            require(event.id in withheld, "P6", "{} may be in scope, and is not listed", event)


def check_mirror(journal, parked):
    """Once it should have caught up. `parked` holds the cards on which it asks for a person.

    Returns how often it met the known limit: the inbox learns of a widened endpoint only at its next look.
    """
    copy, at_the_limit = {}, 0
    for sync in journal.syncs:
        copy[sync.card] = sync.version
        if sync.version is None:  # the card may have come back between the read and the call
            sightings = journal.sightings[sync.card]
            before = [each for each in sightings if each.tick < sync.invoked][-1:]
            during = [each for each in sightings if sync.invoked < each.tick < sync.tick]
            gone = not before or any(each.version is None for each in before + during)
            if not gone and not sync.never_outside and _widened_unseen(journal, sync):
                at_the_limit += 1
                continue
            require(gone, "P9", "{} says that a card is gone while the endpoint sees it", sync)
    for card, sightings in journal.sightings.items():
        if not sightings:
            continue
        last, held = sightings[-1], copy.get(card)
        if last.version is None:
            # Nothing explains why a card went out of sight while Sursa sent nothing at all.
            right = held is None or (journal.was_disabled and card in parked)
        else:
            # A card that the mirror does not hold comes in with the next event that is sent.
            right = held == last.version or (held is None and not (last.event and last.event.meant))
        require(right, "P9", "the mirror has version {} of {}, and Sursa {}", held, card, last)
    return at_the_limit


def _widened_unseen(journal, sync):
    """Whether the card came into sight by a widening that no look has followed yet."""
    changes = [each for each in journal.sightings[sync.card] if each.tick < sync.tick and each.newly_in_scope]
    return changes and not any(
        changes[-1].tick < began and ended < sync.invoked for began, ended in journal.looks
    )


def check_erasures(journal, stored):
    for erasure in journal.erasures:
        event = erasure.event
        require(event.text not in stored, "P10", "the text of {} is still stored", event)
        for run in journal.runs:
            require(run.event is not event or run.invoked < erasure.ended, "P10", "{} was erased before", run)


def check_expiry(events, kept, stored):
    """`events` were closed more than the retention ago, but for the ids in `kept`."""
    for event in events:
        require(event.id in kept or event.text not in stored, "P10", "the text of {} has not expired", event)


def check_due_times(items, lanes):
    """The one look at the table: whatever is open has a due time, or waits for a person or the reconciler."""
    indexed = {(item["pk"], item["sk"]) for item in items if "agenda" in item}
    for item in items:
        if item.get("state") in ("new", "held"):
            require("agenda" in item, "P2", "{} is {} with no due time", item["id"], item["state"])
        elif item.get("state") == "wait":
            for name in item.get("waiting") or [None]:
                lane = lanes.get((item["pk"], name))
                covered = (
                    lane and lane.backlog_from and lane.backlog_from.isoformat()[:19] <= item["created_at"]
                )
                require(
                    covered and (item["pk"], f"lane#{name}") in indexed,
                    "P2",
                    "{} waits for {}, which will not come",
                    item["id"],
                    name,
                )
