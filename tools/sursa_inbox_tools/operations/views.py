"""What became of an event, and what holds a lane, as plain values for a line or for JSON."""

from typing import Any

from sursa_inbox import clock
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.events.stored_event import (
    UNLOADED,
    CallTime,
    Failure,
    Result,
    StoredEvent,
    split_run_id,
)
from sursa_inbox.model.keys import object_name
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.lanes.timers import Timer
from sursa_inbox_tools.operations.backlog import events_in
from sursa_inbox_tools.operations.names import Names
from sursa_inbox_tools.operations.waiting import Waits, is_to_be_skipped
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
    for name in record.waiting | {name for name, lane in lanes.items() if _is_at(lane, record.id)}:
        lane, last = lanes.get(name) or Lane(record.partition, name), record.results.get(name)
        head, state = waits.stopped_at(lane), waits.lane_state(lane)
        call = lane.call(clock.now())
        at_head = head == record.id or bool(call and call.has(record.order_key))
        is_behind = head and not at_head and not lane.is_debouncing
        consumers[name] = _unfinished(inbox, waits, record, lane) | {
            "outcome": state if at_head else "waiting",
            "why": waits.why(lane, record.id),
            "note": f"behind {head}, which is {state}" if is_behind else None,
            "by": None,
            "until": _until(lane),
            "rerun": record.reruns.get(name),
            "run": last.run + 1 if last else 1,
            "earlier": [_result(waits, each) for each in (last.runs if last else ())],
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
        outcome, why = waits.of_timer(lane, lane.timers.get(run.id) or Timer.of(record, name, state))
        found.append(view | _unfinished(inbox, waits, run, lane) | {"outcome": outcome, "why": why})
    return found


def of_lane(inbox: Inbox, waits: Waits, names: Names, lane: Lane, waiting: int | None = None) -> View:
    """Without `waiting`, its events are counted."""
    head = waits.stopped_at(lane)
    event, timer = split_run_id(head) if head else (None, None)
    attempts = waits.attempts(lane, head)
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
        "attempts": attempts.total,
        "waiting": events_in(inbox, lane) if waiting is None else waiting,
        "error": waits.in_full(attempts.failures[-1]).message if attempts.failures else None,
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
        **_errors(waits, result.failures, result.attempts - (result.order is not None)),
        **_time(result.time),
        "run": result.run,
        "earlier": [_result(waits, each) for each in result.earlier],
    }


def _is_at(lane: Lane, run: str) -> bool:
    call = lane.call(clock.now())
    return run in lane.attempts or bool(call and call.event == run)


def _unfinished(inbox: Inbox, waits: Waits, run: StoredEvent, lane: Lane) -> View:
    attempts, call = waits.attempts(lane, run.id), lane.call(clock.now())
    return {
        "attempts": attempts.total,
        "running_since": moment(call.since) if call and call.has(run.order_key) else None,
        "retry_at": _retry_at(lane) if lane.block and lane.block.event == run.id else None,
        "to_be_skipped": is_to_be_skipped(lane, split_run_id(run.id)[0]),
        "steps": _steps(inbox, run, lane),
        **_errors(waits, attempts.failures, attempts.total),
    }


def _time(time: CallTime | None) -> View:
    """In seconds."""
    return {"waited": time and time.waited / 1000, "ran": time and time.ran / 1000}


def _retry_at(lane: Lane) -> str | None:
    return moment(lane.block.until) if lane.block and lane.block.until and not lane.is_debouncing else None


def _until(lane: Lane) -> str | None:
    return moment(lane.block.until) if lane.block and lane.block.until and lane.is_debouncing else None


def _steps(inbox: Inbox, run: StoredEvent, lane: Lane) -> list[str]:
    return (
        [step.name for step in inbox.steps.of_run(run, lane.consumer)] if lane.may_have_tried(run.id) else []
    )


def _errors(waits: Waits, failures: tuple[Failure, ...], failed: int) -> View:
    """Only the last few are kept, so each has its number."""
    not_kept = max(failed - len(failures), 0)
    errors = [
        {"attempt": number, "at": moment(each.at), "message": each.message} | _time(each.time)
        for number, each in enumerate(map(waits.in_full, failures), not_kept + 1)
    ]
    return {"errors": errors, "errors_not_kept": not_kept}
