"""What became of an event, and what holds a lane, as plain values for a line or for JSON."""

from typing import Any

from sursa_inbox.inbox import Inbox
from sursa_inbox.model.events.stored_event import UNLOADED, Failure, Result, StoredEvent, split_run_id
from sursa_inbox.model.keys import object_name
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.lanes.timers import Timer
from sursa_inbox_tools.operations.backlog import events_in
from sursa_inbox_tools.operations.names import Names
from sursa_inbox_tools.operations.waiting import Waits
from sursa_inbox_tools.wording import moment

View = dict[str, Any]


def of_event(
    names: Names, record: StoredEvent, why: View, timers: dict[tuple[str, str], str] | None = None
) -> View:
    """`why` has the reason for each consumer that the event waits for, and `timers` the state of due ones."""
    outcomes: dict[str, str] = {name: result.outcome for name, result in record.results.items()}
    return {
        "id": record.id,
        "type": record.type,
        "object": object_name(record.partition),
        "created_at": moment(record.created_at),
        "received_at": moment(record.received_at),
        "sequence": record.sequence,
        "source": record.source,
        "state": record.state,
        "reason": record.reason,
        "erased": record.erased,
        "consumers": _by_label(names, outcomes | dict.fromkeys(record.waiting, "waiting")),
        "why": _by_label(names, why),
        "timers": [
            {
                "consumer": names.label(consumer),
                "name": name,
                "due": moment(state.due),
                "outcome": state.result.outcome
                if state.result
                else (timers or {}).get((consumer, name), "set"),
            }
            for (consumer, name), state in sorted(record.timers.items())
        ],
    }


def of_consumers(
    inbox: Inbox, waits: Waits, names: Names, record: StoredEvent, lanes: dict[str, Lane]
) -> dict[str, View]:
    """Each consumer's attempts, errors and outcome."""
    consumers = {name: _result(waits, result) for name, result in record.results.items()}
    for name in record.waiting | {name for name, lane in lanes.items() if record.id in lane.attempts}:
        lane = lanes.get(name) or Lane(record.partition, name)
        attempts = lane.attempts.get(record.id)
        head, state = waits.stopped_at(lane), waits.lane_state(lane)
        at_head = head == record.id
        consumers[name] = {
            "outcome": state if at_head else "waiting",
            "why": waits.why(lane, record.id),
            "attempts": attempts.total if attempts else 0,
        }
        is_behind = head and not at_head and not lane.is_debouncing
        consumers[name] |= {"note": f"behind {head}, which is {state}" if is_behind else None}
        consumers[name] |= {"retry_at": _retry_at(lane) if at_head else None, "by": None}
        consumers[name] |= {"until": _until(lane), "steps": _steps(inbox, record, lane)}
        consumers[name] |= {
            "rerun": record.reruns.get(name),
            "errors": _errors(waits, attempts.failures if attempts else ()),
        }
    return _by_label(names, consumers)


def of_timers(
    inbox: Inbox, waits: Waits, names: Names, record: StoredEvent, lanes: dict[str, Lane]
) -> list[View]:
    """The same for each timer that the event has set."""
    found = []
    for (consumer, name), state in sorted(record.timers.items()):
        view: View = {"consumer": names.label(consumer), "name": name, "due": moment(state.due)}
        if state.result:
            found.append(view | _result(waits, state.result))
            continue
        lane, run = lanes.get(consumer) or Lane(record.partition, consumer), record.timer_run(consumer, name)
        attempts = lane.attempts.get(run.id)
        outcome, why = waits.of_timer(lane, lane.timers.get(run.id) or Timer.of(record, name, state))
        view |= {"outcome": outcome, "why": why, "attempts": attempts.total if attempts else 0}
        view |= {"retry_at": _retry_at(lane) if lane.block and lane.block.event == run.id else None}
        view |= {
            "steps": _steps(inbox, run, lane),
            "errors": _errors(waits, attempts.failures if attempts else ()),
        }
        found.append(view)
    return found


def of_lane(inbox: Inbox, waits: Waits, names: Names, lane: Lane, waiting: int | None = None) -> View:
    """Without `waiting`, its events are counted."""
    head = waits.stopped_at(lane)
    event, timer = split_run_id(head) if head else (None, None)
    attempts = lane.attempts.get(head) if head else None
    return {
        "consumer": names.label(lane.consumer),
        "object": object_name(lane.partition),
        "state": waits.lane_state(lane),
        "why": waits.why(lane),
        "event": event,
        "timer": timer,
        "timers": of_waiting_timers(lane),
        "since": moment(since) if (since := lane.timers.stranded_since or lane.stuck_since) else None,
        "retry_at": _retry_at(lane),
        "attempts": attempts.total if attempts else 0,
        "waiting": events_in(inbox, lane) if waiting is None else waiting,
        "error": waits.in_full(attempts.failures[-1]).message if attempts and attempts.failures else None,
    }


def consumer_name(name: str) -> str:
    return "(not loaded)" if name == UNLOADED else name


def _by_label(names: Names, by_stored_name: View) -> View:
    return {names.label(name): by_stored_name[name] for name in sorted(by_stored_name, key=names.label)}


def of_waiting_timers(lane: Lane) -> list[View]:
    return [
        {"name": each.name, "due": moment(each.due), "event": each.event.id} for each in lane.timers.listed
    ]


def _result(waits: Waits, result: Result) -> View:
    return {
        "outcome": result.outcome,
        "at": moment(result.at),
        "attempts": result.attempts,
        "order": result.order,
        "note": result.note,
        "rerun": result.rerun,
        "by": result.by,
        "steps": list(result.steps),
        "errors": _errors(waits, result.failures),
    }


def _retry_at(lane: Lane) -> str | None:
    return moment(lane.block.until) if lane.block and lane.block.until and not lane.is_debouncing else None


def _until(lane: Lane) -> str | None:
    return moment(lane.block.until) if lane.block and lane.block.until and lane.is_debouncing else None


def _steps(inbox: Inbox, run: StoredEvent, lane: Lane) -> list[str]:
    return (
        [step.name for step in inbox.steps.of_run(run, lane.consumer)] if lane.may_have_tried(run.id) else []
    )


def _errors(waits: Waits, failures: tuple[Failure, ...]) -> list[View]:
    return [
        {"at": moment(failure.at), "message": failure.message} for failure in map(waits.in_full, failures)
    ]
