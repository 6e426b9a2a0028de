from sursa_inbox.model.coverage import MOST_BLIND_SPANS, BlindReason, BlindSpan, live_scopes, scopes_around
from sursa_inbox.model.scope import Scope
from sursa_inbox.model.window import Progress
from tests.support.model import at

NARROW, WIDE = Scope(("card.*",), ()), Scope(("*",), ())
SEEN = Progress(at(), at()).seen_live(NARROW, at(10))


def test_between_two_looks_that_differ_either_scope_may_have_held():
    periods = SEEN.seen_live(WIDE, at(20)).seen_live(WIDE, at(30)).live_periods
    assert [live_scopes(periods, at(n)) for n in (-1, 5, 15, 25)] == [[], [NARROW], [NARROW, WIDE], [WIDE]]


def test_a_disabled_endpoint_is_blind_from_the_last_live_look_to_the_next():
    progress = SEEN.seen_disabled().seen_disabled().seen_live(WIDE, at(30))
    assert progress.blind_spans == (BlindSpan(at(10), at(30), BlindReason.DISABLED),)
    assert live_scopes(progress.live_periods, at(20)) == []
    assert scopes_around(progress.live_periods, at(20)) == [NARROW, WIDE]


def test_blind_spans_are_bounded_in_number_and_none_is_forgotten():
    progress = SEEN
    for n in range(50):
        span = BlindSpan(at(10 * n), at(10 * n + 1), BlindReason.DISCONNECTED, withheld=n == 3)
        progress = progress.with_blind_span(span)
    assert len(progress.blind_spans) == MOST_BLIND_SPANS
    assert all(progress.blind_span_at(at(10 * n)) for n in range(50))
    assert progress.blind_span_at(at(30)).withheld
