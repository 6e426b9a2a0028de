"""The changes that the console offers. Each is an operation's plan, and the call that applies it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from flask import request, url_for

from sursa_inbox import clock
from sursa_inbox_tools import parse
from sursa_inbox_tools.console.events import filters_in_url, required, selection_of
from sursa_inbox_tools.operations import (
    cancel,
    compare_mirror,
    erase,
    jobs,
    pause,
    replay,
    resume,
    retry,
    retry_all,
    skip,
    sync,
)
from sursa_inbox_tools.operations.actions import Intent
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count

SENT = "Sent. The processor takes it up in a moment."
STARTED = "The job has started. It goes on if you close the console."
SHOWN_REFUSALS = 10


class BadForm(Exception):
    """Something that was typed into the form for a job cannot be read."""


@dataclass(frozen=True)
class Change:
    intent: Intent
    apply: Callable[[], str]  # returns what to tell the operator
    # What must not have grown since the plan was shown. A backlog is not part of it: on a busy stack it grows
    # all the time, and nobody could ever resume.
    extent: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def then(self) -> str:
        """The page that shows its effect."""
        event_id = request.args.get("id")
        return url_for("events.one", id=event_id) if event_id else url_for("overview.index")


def _saying(done: str, apply: Callable[[], object]) -> Callable[[], str]:
    def applied() -> str:
        apply()
        return done

    return applied


def _unreported(_: str) -> None:
    """The browser shows that it waits."""


def _pause(stack: Stack) -> Change | NothingToDo:
    if isinstance(plan := pause.plan(stack, required("consumer")), NothingToDo):
        return plan
    done = f"Paused {plan.label}. No alarm rings for what waits, so remember to resume it."
    # The count is for someone who has yet to decide. The pause itself must not wait for it.
    notes = (pause.describe_waiting(plan, _unreported),) if request.method == "GET" else ()
    return Change(plan.intent, _saying(done, lambda: pause.apply(plan)), notes=notes)


def _resume(stack: Stack) -> Change | NothingToDo:
    if isinstance(plan := resume.plan(stack, required("consumer"), _unreported), NothingToDo):
        return plan
    return Change(plan.intent, _saying(f"Resumed {plan.label}.", lambda: resume.apply(plan)))


def _cancel(stack: Stack) -> Change | NothingToDo:
    if isinstance(plan := cancel.plan(stack, required("job")), NothingToDo):
        return plan
    return Change(
        plan.intent, lambda: f"Cancelled {plan.job.id}. {cancel.apply(plan).counts}", (len(plan.stopped),)
    )


def _retry(stack: Stack) -> Change | NothingToDo:
    if isinstance(plan := retry.plan(stack, required("consumer"), required("id")), NothingToDo):
        return plan
    notes = _if_paused(stack, plan.consumer)
    return Change(plan.intent, _saying(SENT, lambda: retry.apply(plan)), (plan.accepts_absence,), notes)


def _retry_group(stack: Stack) -> Change | NothingToDo:
    plan = retry_all.plan(
        stack, required("consumer"), jobs.default_rate(stack), _unreported, cause=required("cause")
    )
    if isinstance(plan, NothingToDo):
        return plan
    notes = (*([f"The latest error: {plan.error}"] if plan.error else []), *_if_paused(stack, plan.consumer))
    return Change(plan.intent, _saying(STARTED, lambda: retry_all.apply(plan)), (len(plan.tasks),), notes)


def _skip(stack: Stack) -> Change | NothingToDo:
    if isinstance(plan := skip.plan(stack, required("consumer"), required("id")), NothingToDo):
        return plan
    return Change(plan.intent, _saying(SENT, lambda: skip.apply(plan)), (plan.leaves_older_state,))


def _replay(stack: Stack) -> Change | NothingToDo:
    if isinstance(plan := replay.plan_one(stack, required("consumer"), required("id")), NothingToDo):
        return plan
    return _replaying(stack, plan, SENT, plan.events)


def _replay_many(stack: Stack) -> Change | NothingToDo:
    try:
        selection, rate = replace(selection_of(filters_in_url()), consumer=None), _rate(stack)
        first, last = (
            parse.read_moment(text, clock.now()) if (text := request.args.get(name, "").strip()) else None
            for name in ("handled_since", "handled_until")
        )
        parse.check_span(first, last)
    except ValueError as error:
        raise BadForm(error) from None
    plan = replay.plan(
        stack, required("consumer"), selection, rate, _unreported, handled_since=first, handled_until=last
    )
    return plan if isinstance(plan, NothingToDo) else _replaying(stack, plan, STARTED, plan.objects)


def _replaying(stack: Stack, plan: replay.Plan, done: str, extent: int) -> Change | NothingToDo:
    refusals = " ".join(plan.refusals[:SHOWN_REFUSALS])
    if not plan.tasks:
        return NothingToDo(f"The replay is refused. {refusals}")
    refused = [f"It is refused on {count(len(plan.refusals), 'object')}. {refusals}"] if refusals else []
    notes = (*refused, *_if_paused(stack, plan.consumer))
    return Change(plan.intent, _saying(done, lambda: replay.apply(plan)), (extent,), notes)


def _sync(stack: Stack) -> Change | NothingToDo:
    try:
        mirror, rate = required("consumer"), _rate(stack)
    except ValueError as error:
        raise BadForm(error) from None
    if "changed" in request.args:
        found = compare_mirror.plan(stack, mirror, rate, _unreported)
        notes = (
            *found.warnings,
            *filter(None, [found.comparison.problem]),
            *_if_paused(stack, found.spec.name),
        )
        return Change(
            found.intent, lambda: STARTED if compare_mirror.apply(found) else "Compared.", notes=notes
        )
    if isinstance(plan := sync.plan(stack, mirror, (), rate, _unreported), NothingToDo):
        return plan
    notes = (*filter(None, [plan.warning]), *_if_paused(stack, plan.mirror))
    return Change(
        plan.intent, lambda: STARTED if sync.apply(plan) else "There was nothing to sync.", notes=notes
    )


def _erase(stack: Stack) -> Change | NothingToDo:
    if isinstance(plan := erase.plan(stack, required("id")), NothingToDo):
        return plan
    apply = _saying("Erased.", lambda: erase.apply(plan, _unreported))
    return Change(plan.intent, apply, (len(plan.events), plan.unfinished))


def _rate(stack: Stack) -> float:
    text = request.args.get("rate", "").strip()
    return parse.read_rate(text) if text else jobs.default_rate(stack)


def _if_paused(stack: Stack, consumer: str) -> tuple[str, ...]:
    paused = pause.is_paused(stack, consumer)
    return ("The consumer is paused, so nothing runs until it is resumed.",) if paused else ()


PLANNERS: dict[str, Callable[[Stack], Change | NothingToDo]] = {
    "pause": _pause,
    "resume": _resume,
    "cancel": _cancel,
    "retry": _retry,
    "retry-group": _retry_group,
    "skip": _skip,
    "replay": _replay,
    "replay-many": _replay_many,
    "sync": _sync,
    "erase": _erase,
}
