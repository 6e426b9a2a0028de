"""Judges debounces, timers and steps, once their consumers should have caught up."""

from collections import defaultdict
from datetime import datetime, timedelta

from tests.simulation import checker
from tests.simulation.checker import require
from tests.simulation.journal import NEVER

# A call starts within 1.5 s of its last reading, which may share a listing of half a second before.
NOTICED_WITHIN = timedelta(seconds=2)


def check(journal, stored):
    """`stored` is all that the table and the bucket hold."""
    known = defaultdict(list)
    for event in {run.event for run in journal.runs} | {e for e in journal.events.values() if e.meant}:
        known[event.object].append(event)
    for events in known.values():
        events.sort(key=lambda event: event.sequence)
        if journal.debounce:
            _check_debounce(journal, events)
        for name, waits in journal.timers.items():
            _check_timer(journal, events, name, waits)
        if journal.has_handler_beside_timers:
            checker.check_once(_successes(_runs(journal, "timed", events)))
    _check_steps(journal)
    require("'step#" not in stored, "P10", "the result of a step has outlived its event")


def _runs(journal, consumer, events, timer=None):
    return [
        run
        for run in journal.runs
        if (run.consumer, run.timer, run.event.object) == (consumer, timer, events[0].object)
    ]


def _successes(runs):
    return [run for run in runs if run.succeeded and not run.crashed]


def _is_excused(journal, consumer, event):
    return (consumer, event.id) in journal.skips or journal.may_be_erased(event)


def _may_cancel(other, event, unless):
    return other is not event and other.type in unless and other.second >= event.second


def _check_not_cancelled(journal, run, events, unless):
    event = run.event
    for other in events:
        is_newer = other.second > event.second or (
            other.sequence > event.sequence and other.type != event.type
        )
        if other.type in unless and is_newer:
            times = [each.at for each in journal.runs if each.event is other]
            stored_at = min(filter(None, [other.acknowledged_at, *times]), default=run.at)
            require(run.at <= stored_at + NOTICED_WITHIN, "P11", "{} ran, though {} was stored", run, other)


def _check_timer(journal, events, name, waits):
    runs, fired = _runs(journal, "timed", events, name), set()
    for run in runs:
        due = datetime.fromisoformat(run.event.second) + timedelta(seconds=waits.seconds)
        require(run.at >= due, "P11", "the timer of {} is early", run)
        require(run.event not in fired, "P11", "the timer of {} has fired before", run)
        require((run.order, run.replay) == ("next", None), "P11", "the timer of {} is flagged", run)
        _check_not_cancelled(journal, run, events, waits.unless)
        fired |= {run.event} if run.succeeded and not run.crashed else set()
    setters, done = (
        [each for each in events if each.type in waits.types],
        {run.event for run in runs if run.succeeded},
    )
    for event in setters:
        cancellers = [other for other in events if _may_cancel(other, event, waits.unless)]
        tie = [
            event,
            *(other for other in cancellers if (other.type, other.second) == (event.type, event.second)),
        ]
        is_owed = len(tie) > len(cancellers) and not any(_is_excused(journal, "timed", each) for each in tie)
        require(not is_owed or done.intersection(tie), "P11", "the timer {} of {} never fired", name, event)


def _check_debounce(journal, events):
    waits, runs = journal.debounce, _runs(journal, "debounced", events)
    taken = [each for each in events if each.type in (*waits.types, *waits.others)]
    saves = [each for each in taken if each.type in waits.types]
    excused = {each for each in taken if _is_excused(journal, "debounced", each)}
    successes = _successes(runs)
    checker.check_once(successes)
    checker.check_order(successes, taken, excused | set(saves))
    for place, run in enumerate(runs):
        if run.event in saves:
            _check_not_cancelled(journal, run, events, waits.unless)
            _check_waited(run, runs[:place], taken, waits)
    done = [run.event for run in runs if run.succeeded]
    for event in set(taken) - excused:
        is_late = any(other.sequence > event.sequence for other in done)
        gives_way = event in saves and any(
            _may_cancel(other, event, (*waits.unless, *waits.types)) for other in events
        )
        require(
            event in done or is_late or gives_way, "P11", "{} never ran, and nothing took its place", event
        )
    tie = [each for each in taken if each.second == taken[-1].second]
    if (
        tie
        and excused.isdisjoint(tie)
        and not any(_may_cancel(o, e, waits.unless) for o in events for e in tie)
    ):
        ends = tie[-1:] if all(each.acknowledged < NEVER for each in tie) else tie
        require(done and done[-1] in ends, "P11", "the burst ended on {}, not on {}", done[-1:], tie[-1])


def _check_waited(run, earlier, taken, waits):
    """It was received no sooner than it happened."""
    event, ran = run.event, [each.event for each in earlier]
    if run.replay or event in ran or run.key.count(":") > 1:  # the last is a tie correction
        return
    last = max((each.event.second for each in earlier if each.succeeded and not each.crashed), default="")
    began = min(each.emitted_at for each in taken if each.second >= last or each is event)
    ends = min(event.emitted_at + timedelta(seconds=waits.seconds), began + timedelta(seconds=waits.longest))
    is_followed = any(
        each.type in waits.others and each.second >= event.second and each.emitted < run.tick
        for each in taken
    )
    require(run.at >= ends or is_followed, "P11", "{} did not wait", run)


def _check_steps(journal):
    returned = {}
    for step in journal.steps:
        key = step.run.key, step.run.replay, step.name
        require(
            returned.get(key, NEVER) > step.run.tick, "P3", "the step {} of {} ran again", step.name, step.run
        )
        returned[key] = step.returned
