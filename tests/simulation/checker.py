"""Judges a schedule by what Sursa sent, what the operator asked for and what the handlers saw."""

from collections import defaultdict
from dataclasses import dataclass, field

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
    tried: float = NEVER  # the ticks of its first delivery, and of its first 2xx
    acknowledged: float = NEVER

    @property
    def text(self):
        """Stands in its data and in handlers' errors, so that a copy can be found."""
        return f"<text of {self.sequence}>"


@dataclass(eq=False)
class Run:
    consumer: str
    event: Sent
    order: str
    replay: str | None
    tick: int
    invoked: int  # when its processor started
    succeeded: bool = False
    crashed: bool = True  # between the handler's return and the next AWS call


@dataclass
class Sighting:
    """What the endpoint can see of a card from this tick on."""

    tick: int
    version: int | None
    event: Sent | None  # None: the endpoint was narrowed or widened


@dataclass
class Sync:
    card: str
    version: int | None
    tick: int
    invoked: int


@dataclass
class Erasure:
    """One that the command reported as done."""

    event: Sent
    ended: int


@dataclass
class Journal:
    events: dict[str, Sent] = field(default_factory=dict)
    runs: list[Run] = field(default_factory=list)
    overlaps: list[Run] = field(default_factory=list)
    tests_run: set[str] = field(default_factory=set)
    tests_acknowledged: set[str] = field(default_factory=set)
    skips: dict[tuple[str, str], int] = field(default_factory=dict)  # the last tick, by consumer and event
    replays: list[tuple[str, str, int]] = field(default_factory=list)  # consumer, event and tick
    sightings: dict[str, list[Sighting]] = field(default_factory=lambda: defaultdict(list))
    syncs: list[Sync] = field(default_factory=list)
    was_disabled: bool = False
    unlimited: bool = False
    erasures: list[Erasure] = field(default_factory=list)
    # These two include commands that were cut short.
    maybe_erased: set[Sent] = field(default_factory=set)
    objects_erased: dict[str, str] = field(default_factory=dict)  # the last second

    def may_be_erased(self, event):
        return event in self.maybe_erased or event.second <= self.objects_erased.get(event.object, "")


def require(condition, promise, what):
    if not condition:
        raise Violation(f"{promise}: {what}")


def check(journal, consumer, late, withheld):
    """For a consumer that takes every type, once it should have caught up."""
    require(not journal.overlaps, "P4", f"two runs at once: {journal.overlaps}")
    # Only its delivery marks an event as a test. Without one, an endpoint with no limits recovers it like any other.
    tests = journal.tests_run & journal.tests_acknowledged if journal.unlimited else journal.tests_run
    require(not tests, "P7", f"a test event ran: {tests}")
    events, runs = defaultdict(list), defaultdict(list)
    for event in journal.events.values():
        if event.allowed:
            events[event.object].append(event)
    for run in journal.runs:
        if run.consumer == consumer:
            require(run.event.allowed, "P7", f"{run} was not meant for the endpoint")
            if run.succeeded and not run.crashed:
                runs[run.event.object].append(run)
    for name, sent in events.items():
        excused = {
            e
            for e in sent
            if (consumer, e.id) in journal.skips
            or journal.may_be_erased(e)
            or (e.id in withheld and not e.meant)
        }
        _once(runs[name], late)
        _ordered(runs[name], sent, late, excused)
        _complete(runs[name], sent, late, excused, consumer)
    for name, event_id, tick in journal.replays:
        event = journal.events[event_id]
        if (
            name == consumer
            and journal.skips.get((consumer, event_id), 0) < tick
            and not journal.may_be_erased(event)
        ):
            ran = any(run.event is event and run.tick > tick for run in runs[event.object])
            require(ran, "P2", f"the replay of {event} in {consumer} was lost")


def _once(runs, late):
    seen = set()
    for previous, run in zip([None, *runs], runs, strict=False):
        ran_before = any(event is run.event for event, _ in seen)
        repeated = (run.event, run.replay) in seen if run.replay else ran_before
        if repeated:
            tie = previous.event.second == run.event.second and previous.event.sequence < run.event.sequence
            require(late == "skip" and tie and not run.replay, "P3", f"{run} is a repeat")
        seen.add((run.event, run.replay))


def _ordered(runs, sent, late, excused):
    handled = []
    for run in runs:
        event = run.event
        newer = [other for other in handled if other.sequence > event.sequence]
        if late == "skip" and handled and not run.replay:
            newest = max(other.second for other in handled)
            skipped = any(other.second == newest for other in excused)
            # A newcomer that ties with the newest may take its place before the replay's last run.
            caught_up = newest in (handled[-1].second, event.second)
            require(caught_up or skipped, "P4", f"a replay stopped short, before {run}")
        if not run.replay and event not in handled:
            if any(other.second > event.second for other in newer):
                require(late == "deliver" and run.order == "late", "P4", f"{run} came after a newer event")
            elif newer:
                require(
                    run.order == "unsure" or (late, run.order) == ("deliver", "late"),
                    "P4",
                    f"{run} lost a tie unflagged",
                )
            else:
                require(run.order != "late", "P4", f"{run} is flagged late, but is the newest so far")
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
                    require(tie or forced or unknowable, "P4", f"{run} overtook {older}")
        handled.append(event)


def _complete(runs, sent, late, excused, consumer):
    handled = {run.event for run in runs}
    for event in sent:
        passed = late == "skip" and any(other.sequence > event.sequence for other in handled)
        promise = "P6" if event.acknowledged == NEVER else "P2"
        require(event in handled or event in excused or passed, promise, f"{event} never ran in {consumer}")
    if late == "skip" and runs:
        newest = max(handled, key=lambda event: event.sequence)
        tied = [event for event in sent if event.second == newest.second]
        knowable = all(event.acknowledged < NEVER for event in tied)
        right = runs[-1].event is newest if knowable else runs[-1].event in tied
        require(
            right or not excused.isdisjoint(tied),
            "P4",
            f"{consumer} ended on {runs[-1].event}, not on {newest}",
        )


def check_scope(journal, withheld, stored):
    """`withheld` holds the ids that the inbox lists so, and `stored` is all that the table and bucket hold."""
    for event in journal.events.values():
        if not event.allowed:
            require(event.text not in stored, "P7", f"the data of {event} is stored")
        if event.meant:
            require(event.id not in withheld, "P6", f"{event} is withheld, though it has a delivery")
        elif event.never_outside and not event.allowed and not journal.may_be_erased(event):
            require(event.id in withheld, "P6", f"{event} may be in scope, and is not listed")


def check_mirror(journal, parked):
    """Once it should have caught up. `parked` holds the cards on which it asks for a person."""
    copy = {}
    for sync in journal.syncs:
        copy[sync.card] = sync.version
        if sync.version is None:  # the card may have come back between the read and the call
            sightings = journal.sightings[sync.card]
            before = [each for each in sightings if each.tick < sync.invoked][-1:]
            during = [each for each in sightings if sync.invoked < each.tick < sync.tick]
            gone = not before or any(each.version is None for each in before + during)
            require(gone, "P9", f"{sync} says that a card is gone while the endpoint sees it")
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
        require(right, "P9", f"the mirror has version {held} of {card}, and Sursa {last}")


def check_erasures(journal, stored):
    for erasure in journal.erasures:
        event = erasure.event
        require(event.text not in stored, "P10", f"the text of {event} is still stored")
        for run in journal.runs:
            require(run.event is not event or run.invoked < erasure.ended, "P10", f"{run} was erased before")


def check_due_times(items, lanes):
    """The one look at the table: whatever is open has a due time, or waits for a person or the reconciler."""
    indexed = {(item["pk"], item["sk"]) for item in items if "agenda" in item}
    for item in items:
        if item.get("state") in ("new", "held"):
            require("agenda" in item, "P2", f"{item['id']} is {item['state']} with no due time")
        elif item.get("state") == "wait":
            for name in item.get("waiting") or [None]:
                lane = lanes.get((item["pk"], name))
                covered = (
                    lane and lane.backlog_from and lane.backlog_from.isoformat()[:19] <= item["created_at"]
                )
                require(
                    covered and (item["pk"], f"lane#{name}") in indexed,
                    "P2",
                    f"{item['id']} waits for {name}, which will not come",
                )
