"""The changes that the console offers. Each is an operation's plan, and the call that applies it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from flask import request, url_for

from sursa_inbox_tools.console.events import required
from sursa_inbox_tools.operations import cancel, erase, jobs, pause, replay, resume, retry, retry_all, skip
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.stack_lookup import Stack

SENT = "Sent. The processor takes it up in a moment."


@dataclass(frozen=True)
class Change:
    action: str  # the command's name for it
    summary: str
    apply: Callable[[], object]
    done: str
    then: str  # the page that shows its effect
    consumer: str | None = None
    events: tuple[str, ...] = ()
    counts: dict[str, int] = field(default_factory=dict)
    # What must not have grown since the plan was shown. A backlog is not part of it: on a busy stack it grows
    # all the time, and nobody could ever resume.
    extent: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()


def _unreported(_: str) -> None:
    """The browser shows that it waits."""


def _event_page(event_id: str) -> str:
    return url_for("events.one", id=event_id)


def _pause(stack: Stack) -> Change | NothingToDo:
    if isinstance(plan := pause.plan(stack, required("consumer")), NothingToDo):
        return plan
    return Change(
        "pause",
        plan.summary,
        lambda: pause.apply(plan),
        f"Paused {plan.label}. No alarm rings for what waits, so remember to resume it.",
        url_for("overview.index"),
        plan.consumer,
        # The count is for someone who has yet to decide. The pause itself must not wait for it.
        notes=(pause.describe_waiting(plan, _unreported),) if request.method == "GET" else (),
    )


def _resume(stack: Stack) -> Change | NothingToDo:
    if isinstance(plan := resume.plan(stack, required("consumer"), _unreported), NothingToDo):
        return plan
    return Change(
        "resume",
        plan.summary,
        lambda: resume.apply(plan),
        f"Resumed {plan.label}.",
        url_for("overview.index"),
        plan.consumer,
        counts={"events": plan.waiting.events},
    )


def _cancel(stack: Stack) -> Change | NothingToDo:
    if isinstance(plan := cancel.plan(stack, required("job")), NothingToDo):
        return plan
    return Change(
        "cancel",
        plan.summary,
        lambda: cancel.apply(plan),
        f"Cancelled {plan.job_id}. What it had started is finished.",
        url_for("overview.index"),
        counts={"events": plan.events, "objects": plan.objects},
        extent=(plan.events,),
    )


def _retry(stack: Stack) -> Change | NothingToDo:
    if isinstance(plan := retry.plan(stack, required("consumer"), required("id")), NothingToDo):
        return plan
    return Change(
        "retry",
        plan.summary,
        lambda: retry.apply(plan),
        SENT,
        _event_page(plan.event.id),
        plan.consumer,
        (plan.event.id,),
        {"events": 1},
        (plan.accepts_absence,),
        _if_paused(stack, plan.consumer),
    )


def _retry_group(stack: Stack) -> Change | NothingToDo:
    plan = retry_all.plan(
        stack, required("consumer"), jobs.DEFAULT_RATE, _unreported, cause=required("cause")
    )
    if isinstance(plan, NothingToDo):
        return plan
    return Change(
        "retry",
        plan.summary,
        lambda: retry_all.apply(plan),
        "The retry has started. It goes on if you close the console.",
        url_for("overview.index"),
        plan.consumer,
        counts=jobs.counts(plan.tasks),
        extent=(len(plan.tasks),),
        notes=_if_paused(stack, plan.consumer),
    )


def _skip(stack: Stack) -> Change | NothingToDo:
    if isinstance(plan := skip.plan(stack, required("consumer"), required("id")), NothingToDo):
        return plan
    return Change(
        "skip",
        plan.summary,
        lambda: skip.apply(plan),
        SENT,
        _event_page(plan.event.id),
        plan.consumer,
        (plan.event.id,),
        {"events": 1},
        (plan.leaves_older_state,),
    )


def _replay(stack: Stack) -> Change | NothingToDo:
    event_id = required("id")
    if isinstance(plan := replay.plan_one(stack, required("consumer"), event_id), NothingToDo):
        return plan
    if plan.refusals:
        return NothingToDo(f"The replay is refused. {' '.join(plan.refusals)}")
    return Change(
        "replay",
        plan.summary,
        lambda: replay.apply(plan),
        SENT,
        _event_page(event_id),
        plan.consumer,
        plan.tasks[0].events,
        {"events": plan.events, "objects": plan.objects},
        (plan.events,),
        _if_paused(stack, plan.consumer),
    )


def _erase(stack: Stack) -> Change:
    event_id = required("id")
    plan = erase.plan(stack, event_id)
    return Change(
        "erase",
        plan.summary,
        lambda: erase.apply(plan, _unreported),
        "Erased.",
        _event_page(event_id),
        events=(plan.events[0].id,),
        counts={"events": len(plan.events)},
        extent=(len(plan.events), plan.unfinished),
    )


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
    "erase": _erase,
}
