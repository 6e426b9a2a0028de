"""When the endpoint was live and with which scope, and the spans that its deliveries cannot speak for."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from enum import StrEnum

from sursa_inbox.model.scope import Scope

MOST_BLIND_SPANS = 20
MOST_LIVE_PERIODS = 20


class BlindReason(StrEnum):
    DISCONNECTED = "disconnected"
    DISABLED = "disabled"
    REPLACED = "replaced"
    UNSEEN = "unseen"  # looks at the endpoint failed for hours
    TOO_OLD = "too_old"  # older than the list of deliveries reaches


@dataclass(frozen=True)
class BlindSpan:
    """An event of this span may lack a delivery although the endpoint was allowed to see it."""

    start: datetime
    end: datetime | None  # None while it lasts
    reason: BlindReason
    withheld: bool = False  # an event of it was withheld, and may be a real loss

    def holds(self, moment: datetime) -> bool:
        # Sursa may date an event to the whole second.
        return self.start.replace(microsecond=0) <= moment and (self.end is None or moment <= self.end)

    @property
    def command(self) -> str:
        """Brings in this span's events, and trusts the scope for no others."""
        command = f"sursa-inbox reconcile --since {_second(self.start)} --trust-scope"
        if self.end is None:
            return command
        return f"{command} --until {_second(self.end + timedelta(microseconds=999_999))}"


@dataclass(frozen=True)
class LivePeriod:
    """The endpoint was live, and may have had this scope. Periods overlap where the scope changed."""

    start: datetime
    end: datetime
    scope: Scope


def with_span(spans: tuple[BlindSpan, ...], new: BlindSpan) -> tuple[BlindSpan, ...]:
    """Spans of one reason that touch are joined. So are the oldest, past the limit: none is forgotten."""
    others = []
    for span in spans:
        if span.reason is new.reason and (span.holds(new.start) or new.holds(span.start)):
            new = _joined(span, new)
        else:
            others.append(span)
    result = sorted([*others, new], key=lambda span: span.start)
    if len(result) > MOST_BLIND_SPANS:
        result[:2] = [_joined(*result[:2])]
    return tuple(result)


def without(
    spans: tuple[BlindSpan, ...], start: datetime, end: datetime, *, read_to: datetime
) -> tuple[BlindSpan, ...]:
    """Cut off at `end` the spans that begin between `start` and `end`. Nothing is withheld after `read_to`."""
    left = []
    for span in spans:
        if not start.replace(microsecond=0) <= span.start <= end:
            left.append(span)
        elif span.end is None or span.end > end:
            left.append(replace(span, start=end, withheld=span.withheld and end < read_to))
    return tuple(left)


def with_sighting(
    periods: tuple[LivePeriod, ...], spans: tuple[BlindSpan, ...], scope: Scope, now: datetime
) -> tuple[LivePeriod, ...]:
    *earlier, last = periods
    breaks = [span.end or now for span in spans if (span.end or now) > last.end]
    if breaks:
        latest = [last, LivePeriod(max(breaks), now, scope)]
    elif last.scope.differences(scope):
        latest = [replace(last, end=now), LivePeriod(last.end, now, scope)]
    else:
        latest = [replace(last, end=now)]
    return (*earlier, *latest)[-MOST_LIVE_PERIODS:]


def live_scopes(periods: tuple[LivePeriod, ...], moment: datetime) -> list[Scope]:
    """Each scope that the endpoint may have had. Empty if it is not known to have been live."""
    return [each.scope for each in periods if each.start.replace(microsecond=0) <= moment <= each.end]


def scopes_around(periods: tuple[LivePeriod, ...], moment: datetime) -> list[Scope]:
    """The live scopes, or in a break those on either side of it. Empty before the first period."""
    before = [each.scope for each in periods if each.end < moment][-1:]
    after = [each.scope for each in periods if each.start > moment][:1]
    return live_scopes(periods, moment) or (before and before + after)


def _joined(one: BlindSpan, other: BlindSpan) -> BlindSpan:
    end = max(one.end, other.end) if one.end and other.end else None
    return BlindSpan(min(one.start, other.start), end, one.reason, one.withheld or other.withheld)


def _second(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
