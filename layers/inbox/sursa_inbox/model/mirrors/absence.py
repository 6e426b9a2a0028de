"""Whether to believe that an object is gone. "Gone" makes the user's code delete things."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto

from sursa_inbox.model.endpoint.scope import Location
from sursa_inbox.model.recovery.expected_event import CLOCK_SKEW
from sursa_inbox.model.recovery.window import LEFT_TO_DELIVERIES

SHORTEST_CHECK, LONGEST_CHECK = timedelta(seconds=5), timedelta(minutes=5)  # between two reads
LONGEST_WAIT = timedelta(days=1)  # for a feed that is not being read, which has an alarm of its own


class Belief(Enum):
    GONE = auto()
    WAIT = auto()  # an explanation may still come
    DOUBT = auto()  # none has come, so a person must decide


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """All that is known when a read does not find an object in scope. A time is None if there is no such thing."""

    now: datetime
    since: datetime  # the first of the reads in a row that have not found it
    outside: bool = False  # Sursa has it, outside the scope as last seen. Otherwise Sursa answered 404.
    accepted: bool = False  # by an operator

    # That the endpoint could see it
    found_at: datetime | None = None  # the last read that found it in scope
    found_after: datetime | None = None  # the newest event that such a read followed
    sent_at: datetime | None = None  # the newest unfinished event that is no removal
    sent_from_inside: bool = False  # this event's own data places it in scope

    # That the endpoint lost it
    removed_at: datetime | None = None  # the newest unfinished removal
    hidden_at: datetime | None = None  # the newest event that explains it, and that Sursa did not send
    hidden_noted_at: datetime | None = None  # when the feed showed that event
    hidden_by_move: bool = False  # that event places it outside the collections or tags
    told_gone_at: datetime | None = None  # `gone_as_of`, if the consumer was told so and has not had it since
    # Set if the newest of the unfinished events and the last read puts its collection outside the scope.
    placed_outside_at: datetime | None = None
    # That collection has been in scope since the checkpoint, so an event may yet come.
    may_have_moved: bool = False
    narrowed_at: datetime | None = None  # when the endpoint's role or data profile was narrowed

    # How far the inbox's knowledge reaches
    checkpoint: datetime | None = None  # of the feed. None without an admin key in AWS.
    looked_at: datetime | None = None  # at the endpoint's settings. None if the last look failed.


@dataclass(frozen=True)
class Placed:
    """Where a read or an event has put an object. An event without data may have moved it anywhere."""

    at: datetime
    location: Location

    @property
    def second(self) -> datetime:
        """Sursa dates an event to the second, so within one nothing tells which came last."""
        return self.at.replace(microsecond=0)


def last_places(placed: list[Placed], unsent: Placed | None) -> tuple[list[Location], datetime]:
    """Each place that may be the last, and its time. An event that was not sent only adds a doubt."""
    last = max(placed, key=lambda each: each.at)
    return [each.location for each in (*placed, unsent) if each and each.second >= last.second], last.at


def judge(evidence: Evidence) -> Belief:
    if evidence.accepted or (_is_outside(evidence) if evidence.outside else _is_lost(evidence)):
        return Belief.GONE
    if evidence.placed_outside_at and evidence.may_have_moved:
        return Belief.WAIT  # however long that takes, since the feed will decide it and a person need not
    # Without a feed, only a delivery can still explain it.
    known_through = evidence.checkpoint or evidence.now - LEFT_TO_DELIVERIES
    has_ended = known_through > evidence.since or evidence.now - evidence.since >= LONGEST_WAIT
    return Belief.DOUBT if has_ended else Belief.WAIT


def left_by_scope(evidence: Evidence) -> bool:
    """Whether only its collection or tags took an object that is gone out of sight."""
    if evidence.outside:
        return True
    moved_at = _latest(evidence.placed_outside_at, evidence.hidden_at if evidence.hidden_by_move else None)
    otherwise = _latest(evidence.removed_at, None if evidence.hidden_by_move else evidence.hidden_at)
    return _is_at_or_after(moved_at, otherwise, evidence.found_after)


def gone_as_of(evidence: Evidence) -> datetime:
    """For an object that is gone. An event that was sent after this calls for a new explanation."""
    explained_at = None if evidence.accepted or evidence.outside else _explained_at(evidence)
    return explained_at or evidence.now


def next_check(evidence: Evidence) -> timedelta:
    """No delivery can settle an object that is outside, so there is no use in asking again soon."""
    waited = evidence.now - evidence.since
    return LONGEST_CHECK if evidence.outside else min(max(waited, SHORTEST_CHECK), LONGEST_CHECK)


def _is_outside(it: Evidence) -> bool:
    """The endpoint may have been widened since its scope was read, so one read alone proves nothing."""
    hidden_at = it.hidden_at if _is_at_or_after(it.hidden_at, it.found_at) else None
    return _scope_holds(it) or _is_at_or_after(_latest(hidden_at, it.told_gone_at), it.sent_at)


def _is_lost(it: Evidence) -> bool:
    """A reader key that sees too little answers 404 too, so something else must explain it."""
    return _is_at_or_after(_explained_at(it), it.found_after, it.sent_at)


def _explained_at(it: Evidence) -> datetime | None:
    # An explanation counts only if no read has found the object since it happened, or since it was noted.
    is_hidden = it.hidden_at and _is_news(it.hidden_at + CLOCK_SKEW, it) and _is_news(it.hidden_noted_at, it)
    losses = [it.removed_at, it.told_gone_at, it.hidden_at if is_hidden else None]
    if _scope_holds(it):
        losses += [None if it.may_have_moved else it.placed_outside_at]
        losses += [it.narrowed_at if _is_news(it.narrowed_at, it) else None]
    return _latest(*losses)


def _scope_holds(it: Evidence) -> bool:
    """Whether the scope was read while the object was absent, and after the last event that was sent."""
    if it.checkpoint is None:  # it is never read, and only a widening sends an event from outside it
        return it.sent_at is None or it.sent_from_inside
    # Each reading of the feed starts with a look.
    looked_at = max(it.looked_at or it.checkpoint, it.checkpoint)
    return looked_at > max(it.since, it.sent_at or it.since)


def _is_news(moment: datetime | None, it: Evidence) -> bool:
    return moment is not None and (it.found_at is None or moment > it.found_at)


def _is_at_or_after(moment: datetime | None, *others: datetime | None) -> bool:
    return moment is not None and moment >= (_latest(*others) or moment)


def _latest(*times: datetime | None) -> datetime | None:
    return max(filter(None, times), default=None)
