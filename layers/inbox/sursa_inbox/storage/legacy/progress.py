"""Format 2's progress, which stored blind spans beside live periods that may overlap."""

from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise

from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox.model.recovery.coverage import BlindReason, BlindSpan, Coverage, Period
from sursa_inbox.model.recovery.window import Progress
from sursa_inbox.storage.formats import Format


@dataclass(frozen=True)
class _LivePeriod:
    start: datetime
    end: datetime
    scope: Scope


@dataclass(frozen=True)
class _Format2:
    live_periods: tuple[_LivePeriod, ...] = ()
    blind_spans: tuple[BlindSpan, ...] = ()


_FORMAT_2 = Format(_Format2)


class AnyProgress(Format[Progress]):
    def load(self, text: str) -> Progress:
        progress = super().load(text)
        if '"live_periods":' in text or '"blind_spans":' in text:
            return _converted(progress, _FORMAT_2.load(text))
        return progress


def _converted(progress: Progress, old: _Format2) -> Progress:
    periods = _periods(old, progress.watch_began)
    last_look = periods[-1].end if periods else None
    later = (each for each in old.blind_spans if not (each.end and last_look) or each.end > last_look)
    ended = next((each.reason for each in later), None)
    coverage = Coverage(periods, (last_look,) if last_look else (), ended, final_until=last_look)
    # Format 2 named no lost event, and forgot a span after `--trust-scope`. So all are read once more.
    spans = (
        *(each for each in old.blind_spans if each.withheld),
        *coverage.blind_spans(progress.watch_began),
    )
    read_to = progress.window.end if progress.window else progress.checkpoint
    unchecked = tuple(
        replace(each, end=each.end or max(read_to, each.start))
        for each in spans
        if each.withheld or (each.start <= read_to and each.reason is not BlindReason.FORGOTTEN)
    )
    window = progress.window.from_the_start() if progress.window and unchecked else progress.window
    if window and unchecked:
        window = replace(window, whole=False)
    return replace(progress, coverage=coverage, unchecked=unchecked, window=window)


def _periods(old: _Format2, watch_began: datetime) -> tuple[Period, ...]:
    """The live periods, cut wherever one of them or a blind span begins or ends."""
    edges = {each.start for each in old.live_periods} | {each.end for each in old.live_periods}
    edges |= {edge for each in old.blind_spans for edge in (each.start, each.end) if edge}
    ordered = sorted(edges)
    periods: list[Period] = []
    for start, end in sorted([*pairwise(ordered), *((edge, edge) for edge in ordered)]):
        scopes = tuple(each.scope for each in old.live_periods if each.start <= start and end <= each.end)
        if not scopes or _reason(old, start, end):
            continue
        last = periods[-1] if periods else None
        if last is None:
            after = BlindReason.FORGOTTEN if start > watch_began else None
        else:
            after = (_reason(old, last.end, start) or BlindReason.DISABLED) if last.end < start else None
        if last and not after and last.scopes == scopes:
            periods[-1] = replace(last, end=end)
        elif not last or after or start < end or end == old.live_periods[-1].end:
            periods.append(Period(start, end, "", scopes, after))
    return tuple(periods)


def _reason(old: _Format2, start: datetime, end: datetime) -> BlindReason | None:
    overlapping = (
        each for each in old.blind_spans if each.start < end and (not each.end or start < each.end)
    )
    return next((each.reason for each in overlapping), None)
