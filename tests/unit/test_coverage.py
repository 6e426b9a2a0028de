from datetime import timedelta
from itertools import pairwise
from random import Random

import pytest

from sursa_inbox.model.endpoint.connection import Connection, Endpoint
from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox.model.recovery.coverage import MOST_PERIODS, BlindReason, BlindSpan
from sursa_inbox.model.recovery.missing import Fate
from sursa_inbox.model.recovery.verdict import Evidence, Standing, verdict
from sursa_inbox.model.recovery.window import Gap, Progress
from tests.support.model import at

NARROW, WIDE = Scope(("card.*",), ()), Scope(("*",), ())
STORED = Connection("wh_1", "", NARROW, at())


def seen(progress, *seconds, scope=NARROW, endpoint="wh_1"):
    for second in seconds:
        progress = progress.seen_live(STORED, Endpoint(endpoint, "", "active", scope), at(second))
    return progress


SEEN = seen(Progress(at(), at()), 10)


def test_between_two_looks_that_differ_either_scope_may_have_held():
    coverage = seen(SEEN, 20, 30, scope=WIDE).coverage
    scopes = [coverage.scopes_around(at(n)) for n in (-1, 5, 15, 25)]
    assert scopes == [[], [NARROW], [NARROW, WIDE], [WIDE]]


def test_a_disabled_endpoint_is_blind_from_the_last_live_look_to_the_next():
    progress = seen(SEEN.seen_off(STORED, BlindReason.DISABLED), 30, scope=WIDE)
    assert progress.blind_spans == [BlindSpan(at(10), at(30), BlindReason.DISABLED)]
    assert progress.coverage.scopes_around(at(20)) == [NARROW, WIDE]


@pytest.mark.parametrize(("seconds", "reasons"), [(7200, []), (7201, ["unseen"])])
def test_looks_vouch_only_if_they_are_at_most_two_hours_apart(seconds, reasons):
    assert [span.reason for span in seen(SEEN, 10 + seconds).blind_spans] == reasons


def test_time_before_connect_is_not_blind_and_time_after_the_last_look_is():
    assert [bool(SEEN.blind_span_at(at(n))) for n in (-5, 5, 10, 11)] == [False, False, False, True]


def test_looks_at_two_endpoints_vouch_for_nothing():
    assert seen(SEEN, 20, endpoint="wh_2").blind_spans == [BlindSpan(at(10), at(20), BlindReason.REPLACED)]


def test_a_change_withdraws_the_time_between_its_looks_and_no_more_when_it_is_read_again():
    progress = seen(SEEN, 20, 30).with_changes([at(15)])
    later = seen(progress, *range(40, 400, 10)).with_changes([at(15)])
    assert progress.blind_spans == later.blind_spans == [BlindSpan(at(10), at(20), BlindReason.CHANGED)]


@pytest.mark.parametrize("seed", range(12))
def test_whatever_is_forgotten_or_comes_late_no_more_is_vouched_for_than_was_seen(seed):
    rng, progress, looks, changes, late = Random(seed), SEEN, [10], [], []
    for _ in range(300):
        looks.append(looks[-1] + rng.choice((900, 900, 7200, 9000)))
        progress = seen(progress, looks[-1])
        if rng.random() < 0.2:
            changes.append(rng.randrange(looks[-2] + 1, looks[-1]))
            late.append(changes[-1])
        if late and rng.random() < 0.2:
            progress = progress.with_changes([at(late.pop(rng.randrange(len(late))))])
    progress = progress.with_changes(map(at, late))
    assert len(progress.coverage.periods) <= MOST_PERIODS
    for first, last in pairwise(looks):
        changed = any(first < each < last for each in changes)
        for moment in (first + 1, (first + last) // 2, last - 1):
            spans = progress.blind_spans_at(at(moment))
            assert spans or not (changed or last - first > 7200)
            assert not (changed and all(span.reason == "unseen" for span in spans))


def test_gaps_in_the_feed_are_bounded_in_number_and_none_is_forgotten():
    progress = SEEN
    for n in range(50):
        progress = progress.with_gap(Gap(at(10 * n), at(10 * n) + timedelta(seconds=1)))
    assert len(progress.unnamed_losses) < 25
    assert all(any(span.holds(at(10 * n)) for span in progress.unnamed_losses) for n in range(50))


OFF, OLD = BlindReason.DISABLED, BlindReason.TOO_OLD


@pytest.mark.parametrize(
    ("evidence", "standing"),
    [
        (Evidence(), Standing.NOT_SENT),
        (Evidence(accepted=True), Standing.NOT_SENT),
        (Evidence(blind=OFF), Standing.POSSIBLE_LOSS),
        (Evidence(blind=OFF, accepted=True), Standing.ACCEPTED),
        (Evidence(blind=OLD), Standing.POSSIBLE_LOSS),
        (Evidence(blind=OLD, withheld=True), Standing.NOT_SENT),
        (Evidence(blind=OLD, withheld=True, noted=True), Standing.POSSIBLE_LOSS),
        (Evidence(fate=Fate.DROPPED, blind=OFF), Standing.OUT_OF_SCOPE),
        (Evidence(fate=Fate.DROPPED, blind=OFF, in_scope_then=True), Standing.POSSIBLE_LOSS),
        (Evidence(fate=Fate.DROPPED, blind=OFF, withheld=True), Standing.POSSIBLE_LOSS),
        (Evidence(fate=Fate.DROPPED, noted=True), Standing.POSSIBLE_LOSS),
        (Evidence(fate=Fate.RECOVERED, coming=True), Standing.ON_ITS_WAY),
        (Evidence(fate=Fate.RECOVERED), Standing.MISSED),
        (Evidence(fate=Fate.RECOVERED, accepted=True), Standing.ACCEPTED),
        (Evidence(handed_over=True, noted=True), Standing.HANDED_OVER),
    ],
)
def test_the_verdict_on_an_event(evidence, standing):
    assert verdict(evidence) is standing
