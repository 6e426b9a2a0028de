"""Judges a schedule by what Sursa sent, what the operator asked for and what the handlers saw."""

from collections import defaultdict
from datetime import timedelta
from itertools import pairwise

from tests.simulation.journal import NEVER

LONGEST_BETWEEN_LOOKS = timedelta(hours=2)
STOPS_WITHIN = timedelta(seconds=2)  # after `pause` or `erase` has returned
AFTER_A_LOSS = "audit after a loss"


class Violation(AssertionError):
    pass


def require(condition, promise, what, *values):
    if not condition:
        raise Violation(f"{promise}: {what.format(*values)}")


def check(journal, consumer, withheld):
    """For a consumer that takes every type, once it should have caught up."""
    require(not journal.overlaps, "P4", "two runs at once: {}", journal.overlaps)
    require(not journal.strays, "P1", "a handler got what is no event of Sursa's: {}", journal.strays)
    require(not journal.tests_run, "P7", "a test event ran: {}", journal.tests_run)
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
            or (not e.meant and (e.id in withheld or e.object_type == "webhook"))
            or e.emitted < journal.joined.get(consumer, 0)
        }
        check_once(runs[name])
        check_order(runs[name], sent, excused)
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
            refused = (consumer, event.object) in journal.refused_replays and _newer_is_erased_after(
                journal, event, tick
            )
            require(ran or refused, "P2", "the replay of {} in {} was lost", event, consumer)
            if journal.lates[consumer] == {"skip"}:
                _replayed_onwards(journal, runs[event.object], event, tick)


def _newer_is_erased_after(journal, event, tick):
    """Then a replay that has yet to start is refused. An earlier erasure is no excuse: the command must see it."""
    earlier = {each.event for each in journal.erasures if each.ended < tick}
    return any(
        other.object == event.object and other.second >= event.second and journal.may_be_erased(other)
        for other in journal.events.values()
        if other not in earlier
    )


def _replayed_onwards(journal, runs, first, tick):
    """Each newer event that had run runs again, unless it may have been skipped, or any erased or expired."""
    sent = (each for each in journal.events.values() if each.object == first.object)
    if any(map(journal.may_be_erased, sent)) or any(first.emitted < leap < tick for leap in journal.leaps):
        return
    again = {run.event for run in runs if run.tick > tick}
    for run in runs:
        if run.event.second > first.second and (run.consumer, run.event.id) not in journal.skips:
            require(run.event in again, "P4", "the replay from {} left out {}", first, run.event)


def check_once(runs):
    seen = set()
    for previous, run in zip([None, *runs], runs, strict=False):
        ran_before = any(event is run.event for event, _ in seen)
        repeated = (run.event, run.replay) in seen if run.replay else ran_before
        if repeated:
            tie = previous.event.second == run.event.second and previous.event.sequence < run.event.sequence
            require(run.late == "skip" and tie and not run.replay, "P3", "{} is a repeat", run)
        seen.add((run.event, run.replay))


def check_order(runs, sent, excused):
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
        require(call.events == 1 or call.excess_bytes <= 0, "size", "{} has too many bytes", call)
        require(0 < call.events <= call.size, "size", "{} is empty or too large", call)
    for of_one_consumer in calls.values():
        for previous, call in pairwise(of_one_consumer):
            spaced = call.at - previous.at >= min(previous.interval, call.interval)
            require(spaced, "rate", "{} came too soon after {}", call, previous)


def check_pauses(journal):
    for pause in journal.pauses:
        for run in journal.runs:
            if run.consumer == pause.consumer and run.tick < pause.until:
                require(run.at <= pause.since + STOPS_WITHIN, "pause", "{} started during {}", run, pause)


def check_scope(journal, withheld, stored):
    """`withheld` holds the ids that the inbox lists so, and `stored` is all that the table and bucket hold."""
    for event in journal.events.values():
        if not event.allowed:
            require(event.text not in stored, "P7", "the data of {} is stored", event)
        if event.meant:
            require(event.id not in withheld, "P6", "{} is withheld, though it has a delivery", event)
        elif event.never_outside and not event.allowed and not journal.may_be_erased(event):
            require(event.id in withheld, "P6", "{} may be in scope, and is not listed", event)


def check_audit(journal, audit, feed_begins, parked):
    """Once all has run that will. `audit(everything)` gives the exit code, and the ids that it fails on."""
    ran = {run.event for run in journal.runs if run.succeeded}
    # No endpoint can be sent the news that it is disabled.
    unrun = [each for each in journal.events.values() if each not in ran and each.type != "webhook.disabled"]
    if lost := [event for event in unrun if event.in_scope and not journal.may_be_erased(event)]:
        code, failing = audit(everything=True)
        require(code == 1, "P6", "the audit exits with {}, though these were lost: {}", code, lost)
        for event in lost:
            hidden = event.never_outside and event.second > feed_begins and event.id not in failing
            require(not hidden, "P6", "the audit does not fail on {}, which was lost", event)
        return AFTER_A_LOSS
    if all(event.meant or _vouched(journal, event) for event in journal.events.values()):
        code, failing = audit(everything=False)
        # An event is unfinished for as long as the mirror waits for a person on its card.
        unfinished = {
            event.id for event in journal.events.values() if event.allowed and event.object in parked
        }
        right = code == bool(failing) and failing <= unfinished
        require(right, "P6", "the audit exits with {} for {}, though nothing can be lost", code, failing)
        return "audit with no blind time"
    return None


def _vouched(journal, event):
    looks = journal.looks_around(event)
    return bool(looks) and all(end - start <= LONGEST_BETWEEN_LOOKS for start, end in looks)


def check_erasures(journal, stored):
    for erasure in journal.erasures:
        event = erasure.event
        require(event.text not in stored, "P10", "the text of {} is still stored", event)
        for run in journal.runs:
            in_time = run.invoked < erasure.ended and run.at <= erasure.ended_at + STOPS_WITHIN
            require(run.event is not event or in_time, "P10", "{} was erased before", run)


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
                covered = lane and lane.backlog and lane.backlog.start.isoformat()[:19] <= item["created_at"]
                require(
                    covered and (item["pk"], f"lane#{name}") in indexed,
                    "P2",
                    "{} waits for {}, which will not come",
                    item["id"],
                    name,
                )
