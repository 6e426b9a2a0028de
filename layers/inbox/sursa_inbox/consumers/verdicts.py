"""What a handler's reply means for each lane of its call, and for an event's attempts."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from sursa_inbox.consumers.calls import Done, Failed, GaveUp, Later, Reply
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.stored_event import CallTime, Failure
from sursa_inbox.model.lanes import retry
from sursa_inbox.model.lanes.attempts import Attempts

LONGEST_MESSAGE = 1000

Setback = Failed | Later | GaveUp


class Verdict(NamedTuple):
    done: int  # how many of the lane's events in the call have succeeded, from its first on
    setback: Setback | None  # of the event after those


def verdicts(reply: Reply, sizes: Sequence[int]) -> list[Verdict]:
    """`sizes` are the numbers of events that the lanes have put in, in the call's order."""
    found, offset = [], 0
    for size in sizes:
        failures = reply.failures if isinstance(reply, Done) else {offset: reply}
        done = next((index for index in range(size) if offset + index in failures), size)
        found.append(Verdict(done, failures[offset + done] if done < size else None))
        offset += size
    return found


def splits(reply: Reply, size: int) -> bool:
    """A failure of a whole batch is no event's own, until one is alone in its call."""
    return size > 1 and isinstance(reply, Failed | GaveUp)


def next_batch_limit(reply: Reply, limit: int | None) -> int | None:
    """An event whose failure ends a whole call stays alone, so that its retries split no other batch."""
    return None if isinstance(reply, Done) else limit if isinstance(reply, Later) else 1


def hold_until(reply: Reply, now: datetime) -> datetime | None:
    """Until when the handler has asked its whole consumer to wait, if it has."""
    replies = reply.failures.values() if isinstance(reply, Done) else [reply]
    waits = [each.seconds for each in replies if isinstance(each, Later) and each.whole_consumer]
    return now + timedelta(seconds=max(waits)) if waits else None


def attempts_after(
    attempts: Attempts,
    setback: Setback,
    spec: Spec,
    now: datetime,
    jitter: float,
    time: CallTime | None = None,
) -> Attempts:
    if isinstance(setback, Later):
        # `Retry-After: 0`, again and again, would otherwise be a busy loop that nothing ends.
        retry_at = now + timedelta(seconds=max(setback.seconds, 1 if attempts.put_off_at else 0))
        return replace(attempts, retry_at=retry_at, put_off_at=attempts.put_off_at or now, asked_at=now)
    message = f"GiveUp: {setback.reason}" if isinstance(setback, GaveUp) else setback.message
    failure = Failure(now, message.encode(errors="backslashreplace").decode()[:LONGEST_MESSAGE], time)
    if isinstance(setback, GaveUp):
        return attempts.failed(failure, None)
    return attempts.failed(failure, retry.after_failure(attempts.used + 1, spec.retry_for, now, jitter))
