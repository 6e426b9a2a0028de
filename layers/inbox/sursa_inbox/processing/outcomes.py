"""The log lines and metrics for what became of an event. None has a handler's message, which may quote it."""

from datetime import datetime

from sursa_inbox import clock
from sursa_inbox.consumers.calls import Failed, Later, Reply
from sursa_inbox.model.consumers.consumer_state import PROBE_EVERY, ConsumerState
from sursa_inbox.model.events.stored_event import Result, StoredEvent, split_run_id
from sursa_inbox.model.keys import object_name
from sursa_inbox.model.lanes.attempts import Attempts
from sursa_inbox.telemetry import Measure, logger


def about(event: StoredEvent) -> dict[str, object]:
    timer: dict[str, object] = {"timer": split_run_id(event.id)[1]} if event.origin else {}
    return {
        "event_id": (event.origin or event).id,
        "type": event.type,
        "object": object_name(event.partition),
    } | timer


def log_result(event: StoredEvent, consumer: str, result: Result) -> None:
    details = {"outcome": result.outcome, "order": result.order, "attempt": result.attempts or None}
    details |= {"by": result.by} if result.by else {}
    logger.info(
        "event_handled", extra=about(event) | details, consumer=consumer, rerun=result.rerun, note=result.note
    )


def log_timer(event: StoredEvent, consumer: str, name: str, due: datetime, result: Result | None) -> None:
    if result:
        log_result(event.timer_run(consumer, name), consumer, result)
    else:
        logger.info(
            "timer_set",
            extra=about(event),
            consumer=consumer,
            timer=name,
            due=due.isoformat(timespec="seconds"),
        )


def log_wait(measure: Measure, event: StoredEvent, consumer: str, attempts: Attempts, reply: Reply) -> None:
    retry_in = attempts.retry_at and round((attempts.retry_at - clock.now()).total_seconds())
    fields = about(event) | {"consumer": consumer, "attempt": attempts.total, "retry_in": retry_in}
    if isinstance(reply, Later):
        logger.info("handler_waits", extra=fields)
        return
    cause = reply.cause if isinstance(reply, Failed) else "GiveUp"
    logger.warning("handler_failed" if attempts.retry_at else "lane_parked", extra=fields, cause=cause)
    measure(HandlerFailures=1)


def log_split(consumer: str, size: int, reply: Reply) -> None:
    cause = (
        reply.cause if isinstance(reply, Failed) else "RetryLater" if isinstance(reply, Later) else "GiveUp"
    )
    logger.warning("batch_split", consumer=consumer, events=size, cause=cause)


def log_breaker(consumer: str, state: ConsumerState) -> None:
    if state.breaker_open:
        logger.warning("consumer_rested", consumer=consumer, seconds=PROBE_EVERY.seconds)
