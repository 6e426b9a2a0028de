"""The periods in which the endpoint was seen live. All other time is blind.

A look is one reading of the endpoint's status and settings from Sursa.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from itertools import pairwise
from typing import Self

from sursa_inbox.model.endpoint.scope import Scope

LONGEST_UNSEEN = timedelta(hours=2)  # between two looks that vouch for the time between them
SECOND = timedelta(seconds=1)  # Sursa may date an event to the whole second
MOST_PERIODS = 50
MOST_LOOKS = 12
MOST_CHANGES = 200
CHANGES_THAT_HIDE_A_SCOPE = 4  # the endpoint is widened, disabled, enabled and narrowed again


class BlindReason(StrEnum):
    DISCONNECTED = "disconnected"
    DISABLED = "disabled"
    REPLACED = "replaced"
    CHANGED = "changed"  # the feed has an event about the endpoint, which may be a disabling
    UNSEEN = "unseen"  # the looks are too far apart, and nothing else is known against it
    TOO_OLD = "too_old"  # the list of deliveries does not reach it
    FORGOTTEN = "forgotten"  # older than the periods that are kept
    UNREAD = "unread"  # it left the feed before it was read


SEEN_OFF = (BlindReason.DISCONNECTED, BlindReason.DISABLED, BlindReason.REPLACED)


@dataclass(frozen=True)
class BlindSpan:
    """An event of this span may lack a delivery although the endpoint was allowed to see it."""

    start: datetime
    end: datetime | None  # None while it lasts
    reason: BlindReason
    withheld: bool = False  # an event of it may be a real loss

    def holds(self, moment: datetime) -> bool:
        return self.start.replace(microsecond=0) <= moment and (self.end is None or moment <= self.end)

    @property
    def command(self) -> str:
        """Brings in this span's events, and trusts the scope for no others."""
        command = f"sursa-inbox reconcile --since {_second(self.start)} --trust-scope"
        if self.end is None:
            return command
        return f"{command} --until {_second(self.end + timedelta(microseconds=999_999))}"

    @property
    def accept_command(self) -> str:
        until = f" --until {_second(self.end + SECOND)}" if self.end else ""
        return f"sursa-inbox accept-loss --since {_second(self.start)}{until} --reason TEXT"


@dataclass(frozen=True)
class Period:
    """From one look to another, or a single look."""

    start: datetime
    end: datetime
    endpoint_id: str  # empty if it is not known
    scopes: tuple[Scope, ...]  # two where the looks on either side differ
    after: BlindReason | None = None  # why the time before it is blind, if it is

    def holds(self, moment: datetime) -> bool:
        return self.start.replace(microsecond=0) <= moment <= self.end

    def is_of(self, endpoint_id: str) -> bool:
        return self.endpoint_id in ("", endpoint_id)


@dataclass(frozen=True)
class Coverage:
    periods: tuple[Period, ...] = ()  # oldest first. The last ends at the last look that counts.
    looks: tuple[datetime, ...] = ()  # the latest, so that a change withdraws no more than it must
    ended: BlindReason | None = None  # why the next look cannot continue the last period
    # The latest changes that were taken into account. They are kept because the feed lists them again.
    changes: tuple[datetime, ...] = ()
    final_until: datetime | None = None  # the inbox noted no own calls up to then, so events prove no change

    @property
    def endpoint_ids(self) -> set[str]:
        return {each.endpoint_id for each in self.periods}

    def seen_live(self, endpoint_id: str, scope: Scope, now: datetime) -> Self:
        """Sursa has just shown the endpoint as active or paused."""
        if not self.periods:
            return replace(self, periods=(Period(now, now, endpoint_id, (scope,)),), looks=(now,))
        *earlier, last = self.periods
        now = max(now, last.end)
        look = Period(now, now, endpoint_id, (scope,), self._break_before(endpoint_id, now))
        if look.after:
            latest = [last, look]
        elif any(each.differences(scope) for each in last.scopes):
            latest = [last, Period(last.end, now, endpoint_id, (*last.scopes[-1:], scope)), look]
        else:
            latest = [replace(last, end=now, endpoint_id=endpoint_id)]
        looks = (*(each for each in self.looks if each < now), now)
        # A look may be stored after a later change was taken into account, which is not done a second time.
        ended = BlindReason.CHANGED if any(now < each + SECOND for each in self.changes) else None
        return replace(self, periods=_bounded([*earlier, *latest]), looks=looks[-MOST_LOOKS:], ended=ended)

    def taken_over_by(self, endpoint_id: str) -> Self:
        """That endpoint was live at the last look too, with the same scope, so no time is blind between them."""
        if not self.periods or (last := self.periods[-1]).endpoint_id == endpoint_id:
            return self
        return replace(
            self, periods=_bounded([*self.periods, Period(last.end, last.end, endpoint_id, last.scopes[-1:])])
        )

    def seen_off(self, reason: BlindReason) -> Self:
        return replace(self, ended=reason)

    def changed_at(self, moment: datetime) -> Self:
        """Withdraw the time between the looks around an event about the endpoint. A repeat changes nothing."""
        if not self.periods or moment in self.changes or (self.final_until and moment < self.final_until):
            return self
        if moment + SECOND <= self.periods[0].start and not self.periods[0].after:
            return self
        first, last = self._looks_around(moment)
        before = [replace(each, end=min(each.end, first)) for each in self.periods if each.start <= first]
        after = [
            each if each.start >= last else replace(each, start=last, after=None)
            for each in self.periods
            if each.end >= last
        ]
        if not (before or after):  # the next look must not be taken for the first
            before = [replace(self.periods[0], end=self.periods[0].start, after=BlindReason.CHANGED)]
        if after and after[0].after not in SEEN_OFF:
            after[0] = replace(after[0], after=BlindReason.CHANGED)
        return replace(
            self,
            periods=_bounded(before + after),
            ended=self.ended or (None if after else BlindReason.CHANGED),
            changes=tuple(sorted((*self.changes, moment)))[-MOST_CHANGES:],
        )

    def _looks_around(self, moment: datetime) -> tuple[datetime, datetime]:
        """The last before that second and the first after it. If they are forgotten, as far off as they may be."""
        end = moment + SECOND
        for one, other in pairwise(self.periods):
            if other.after is BlindReason.UNSEEN and one.end < moment and end <= other.start:
                return one.end, other.start
        first = max([moment - LONGEST_UNSEEN, *(each for each in self.looks if each < moment)])
        last = min([end + LONGEST_UNSEEN, *(each for each in self.looks if each >= end)])
        oldest = self.periods[0].start
        return max(first, oldest) if oldest < end else first, last

    def blind_spans(self, since: datetime) -> list[BlindSpan]:
        """Without the time since the last look, unless that look can no longer be continued."""
        spans = []
        for period in self.periods:
            if period.after:
                spans.append(BlindSpan(min(since, period.start), period.start, period.after))
            since = period.end
        return [*spans, BlindSpan(since, None, self.ended)] if self.ended else spans

    def scopes_around(self, moment: datetime) -> list[Scope]:
        """Those that the endpoint had, or in a break those on either side. Empty before the first period."""
        before = [each for each in self.periods if each.end < moment][-1:]
        after = [each for each in self.periods if each.start > moment][:1]
        periods = [each for each in self.periods if each.holds(moment)] or (before and before + after)
        return [scope for period in periods for scope in period.scopes]

    def scopes_since(self, moment: datetime) -> list[Scope]:
        later = (scope for period in self.periods if period.start > moment for scope in period.scopes)
        return [*self.scopes_around(moment), *later]

    def may_hide_a_scope(self, span: BlindSpan) -> bool:
        """Whether events of a scope that no look has seen may have been lost in it."""
        return sum(map(span.holds, self.changes)) >= CHANGES_THAT_HIDE_A_SCOPE

    def is_of_another_endpoint(self, moment: datetime, endpoint_id: str) -> bool:
        """Whether that time's list of deliveries has gone with an earlier endpoint."""
        until_then = [each for each in self.periods if each.start.replace(microsecond=0) <= moment]
        return bool(until_then) and not until_then[-1].is_of(endpoint_id)

    def _break_before(self, endpoint_id: str, now: datetime) -> BlindReason | None:
        last = self.periods[-1]
        if not last.is_of(endpoint_id) and self.ended is not BlindReason.DISCONNECTED:
            return BlindReason.REPLACED
        return self.ended or (BlindReason.UNSEEN if now - last.end > LONGEST_UNSEEN else None)


def _bounded(periods: list[Period]) -> tuple[Period, ...]:
    if len(periods) <= MOST_PERIODS:
        return tuple(periods)
    oldest, *rest = periods[-MOST_PERIODS:]
    return replace(oldest, after=BlindReason.FORGOTTEN), *rest


def _second(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
