"""What became of an event, and what holds a lane, as plain values for a line or for JSON."""

from typing import Any

from sursa_inbox.inbox import Inbox
from sursa_inbox.model.events.stored_event import UNLOADED, Failure, StoredEvent
from sursa_inbox.model.keys import object_name
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox_tools.operations.backlog import events_in
from sursa_inbox_tools.operations.names import Names
from sursa_inbox_tools.operations.waiting import Waits
from sursa_inbox_tools.wording import moment

View = dict[str, Any]


def of_event(names: Names, record: StoredEvent, why: View) -> View:
    """`why` has the reason for each consumer that the event waits for."""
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
    }


def of_consumers(waits: Waits, names: Names, record: StoredEvent, lanes: dict[str, Lane]) -> dict[str, View]:
    """Each consumer's attempts, errors and outcome."""
    consumers: dict[str, View] = {}
    for name, result in record.results.items():
        consumers[name] = {"outcome": result.outcome, "at": moment(result.at), "attempts": result.attempts}
        consumers[name] |= {"order": result.order, "note": result.note, "rerun": result.rerun}
        consumers[name] |= {"errors": _errors(waits, result.failures)}
    for name in record.waiting | {name for name, lane in lanes.items() if record.id in lane.attempts}:
        lane = lanes.get(name) or Lane(record.partition, name)
        attempts, block = lane.attempts.get(record.id), lane.block
        head, state = waits.stopped_at(lane), waits.lane_state(lane)
        at_head = head == record.id
        consumers[name] = {
            "outcome": state if at_head else "waiting",
            "why": waits.why(lane),
            "attempts": attempts.total if attempts else 0,
        }
        consumers[name] |= {"note": f"behind {head}, which is {state}" if head and not at_head else None}
        consumers[name] |= {"retry_at": moment(block.until) if at_head and block and block.until else None}
        consumers[name] |= {
            "rerun": record.reruns.get(name),
            "errors": _errors(waits, attempts.failures if attempts else ()),
        }
    return _by_label(names, consumers)


def of_lane(inbox: Inbox, waits: Waits, names: Names, lane: Lane, waiting: int | None = None) -> View:
    """Without `waiting`, its events are counted."""
    block, head = lane.block, waits.stopped_at(lane)
    attempts = lane.attempts.get(head) if head else None
    return {
        "consumer": names.label(lane.consumer),
        "object": object_name(lane.partition),
        "state": waits.lane_state(lane),
        "why": waits.why(lane),
        "event": head,
        "since": moment(lane.stuck_since) if lane.stuck_since else None,
        "retry_at": moment(block.until) if block and block.until else None,
        "attempts": attempts.total if attempts else 0,
        "waiting": events_in(inbox, lane) if waiting is None else waiting,
        "error": waits.in_full(attempts.failures[-1]).message if attempts and attempts.failures else None,
    }


def consumer_name(name: str) -> str:
    return "(not loaded)" if name == UNLOADED else name


def _by_label(names: Names, by_stored_name: View) -> View:
    return {names.label(name): by_stored_name[name] for name in sorted(by_stored_name, key=names.label)}


def _errors(waits: Waits, failures: tuple[Failure, ...]) -> list[View]:
    return [
        {"at": moment(failure.at), "message": failure.message} for failure in map(waits.in_full, failures)
    ]
