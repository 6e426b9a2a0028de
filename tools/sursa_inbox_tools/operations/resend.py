"""Sending bodies from a file to a running `dev`. One that it has already is run again."""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from sursa_inbox import clock
from sursa_inbox.errors import InboxError
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.envelope import read_body
from sursa_inbox.model.events.order import oldest_first
from sursa_inbox.model.events.stored_event import Source, State, StoredEvent, stored_event_of
from sursa_inbox.model.keys import object_name, object_of
from sursa_inbox.model.lanes.command import Action
from sursa_inbox.model.lanes.replay import is_event, why_not_replayable
from sursa_inbox.storage.table import ConditionFailed
from sursa_inbox_tools.operations import jobs, replay, trigger
from sursa_inbox_tools.operations.backlog import with_results_on_lanes
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.operations.waiting import Waits
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count


def send(stack: Stack, bodies: list[bytes], report: Callable[[str], None]) -> None:
    """Each body goes unchanged, and each object's oldest first, since an export lists the newest first."""
    secret, now = trigger.signing_secret(stack), clock.now()
    by_object: defaultdict[str, dict[str, StoredEvent]] = defaultdict(dict)
    for body in bodies:
        event = stored_event_of(read_body(body, now), body, Source.DELIVERY, now)
        if (first := by_object[event.partition].setdefault(event.sort, event)) is not event:
            if first.body != event.body:
                raise InboxError(
                    f"Nothing was sent: the file has two different events with the id {event.id}. Give each its own."
                )
            report(f"{event.id} is in the file again, and is sent once.")
    known: list[StoredEvent] = []
    for event in (each for events in by_object.values() for each in oldest_first(events.values())):
        stored = stack.inbox.events.get(event.key)
        if stack.simulated and is_event(event) and (subject := object_of(event.partition)):
            data = json.loads(event.body or b"{}").get("data")
            stack.invoke("Adopt", {"type": event.type, "subject": subject, "data": data})
        status = trigger.deliver(stack, secret, event.id, event.body or b"")
        report(f"{status} {event.type} {object_name(event.partition)} {event.id}")
        trigger.check_taken(status)
        if not is_event(event):
            report(f"  No consumer runs it: {event.reason or 'it is a test event'}.")
        elif stored and stored.erased:
            report("  It was erased here, so it does not run. Restart `dev` to send it anew.")
        elif stored and is_event(stored):
            known.append(_with_body_of(stack, stored, event))
            if stored.state is State.NEW:
                report(
                    "  Sent before, and still being processed. To run it again, send it once that is done."
                )
    for spec in stack.catalog.specs.values() if known else ():
        _run_again(stack, spec, [each for each in known if spec.takes(each.type, each.partition)], report)


def _with_body_of(stack: Stack, stored: StoredEvent, sent: StoredEvent) -> StoredEvent:
    """The receiver keeps an id's first body, but whoever has edited the file means the new one to run."""
    events = stack.inbox.events
    if events.body(stored) == sent.body:
        return stored
    if (stored.type, stored.created_at) != (sent.type, sent.created_at):
        raise InboxError(
            f"`dev` has {stored.id} with another type or created_at. Give this event an id of its own."
        )
    try:
        current = events.get(stored.key) or stored
        return events.complete(current.version, replace(current, body=sent.body, in_s3=False))
    except ConditionFailed:
        raise InboxError(
            f"{stored.id} was running, so it has kept its earlier body. Send it again."
        ) from None


def _run_again(stack: Stack, spec: Spec, events: list[StoredEvent], report: Callable[[str], None]) -> None:
    waits, events = Waits(stack.inbox), with_results_on_lanes(stack.inbox, spec.name, events)
    for partition in dict.fromkeys(event.partition for event in events if spec.name in event.waiting):
        lane = stack.inbox.lanes.get(partition, spec.name)
        if waits.is_retriable(lane) and (head := waits.stopped_at(lane)):
            jobs.send_command(stack, partition, spec.name, Action.RETRY, (head,))
            report(f"Sent before: retrying {head} in {spec.label}.")
        else:
            report(f"Sent before: {object_name(partition)} still waits in {spec.label}: {waits.why(lane)}.")
    finished = [event for event in events if not why_not_replayable(event, spec.name)]
    if isinstance(plan := replay.plan_events(stack, spec, finished), NothingToDo):
        return
    for task in plan.tasks:
        jobs.send_command(stack, task.partition, spec.name, Action.REPLAY, task.events)
    if plan.tasks:
        report(f"Sent before: running {count(plan.events, 'event')} again in {spec.label}.")
    for refusal in plan.refusals:
        report(f"Not run again in {spec.label}: {refusal}")
