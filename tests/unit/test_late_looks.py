"""A slow `connect` or reconciler may store its look at the endpoint after another has read the feed past it."""

from datetime import UTC, datetime, timedelta

import pytest

from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox.model.recovery.coverage import Coverage

SCOPE = Scope(("*",), ())


def at(seconds):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


@pytest.mark.parametrize("late_look", [50, 99.5, 100.5])
def test_a_look_from_before_a_known_change_does_not_vouch_for_the_time_after_it(late_look):
    coverage = Coverage().seen_live("wh_1", SCOPE, at(0)).changed_at(at(100))
    for seconds in (late_look, 200, 300):
        coverage = coverage.seen_live("wh_1", SCOPE, at(seconds))
    spans = coverage.blind_spans(at(0))
    assert [any(span.holds(at(seconds)) for span in spans) for seconds in (150, 250)] == [True, False]
