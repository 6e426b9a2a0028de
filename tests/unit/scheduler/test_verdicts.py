"""What a handler's reply means."""

import pytest

from sursa_inbox.consumers.calls import Done, Failed, GaveUp, Later
from sursa_inbox.consumers.verdicts import (
    LONGEST_MESSAGE,
    attempts_after,
    hold_until,
    next_batch_limit,
    splits,
    verdicts,
)
from sursa_inbox.model.lanes.attempts import Attempts
from tests.unit.scheduler.stage import START, app, at

FAILED, LATER, GAVE_UP = Failed("ValueError", "no title"), Later(30), GaveUp("no")


def after(setback, attempts=None, now=START):
    return attempts_after(attempts or Attempts(), setback, app().spec, now, jitter=0.5)


def test_each_lane_is_done_up_to_its_own_first_failure():
    reply = Done({3: FAILED, 4: GAVE_UP, 5: LATER})
    assert verdicts(reply, [2, 3, 1]) == [(2, None), (1, FAILED), (0, LATER)]


def test_a_setback_of_the_whole_call_is_that_of_each_lanes_first_event():
    assert verdicts(LATER, [2, 1]) == [(0, LATER), (0, LATER)]


def test_only_a_failure_of_several_events_at_once_splits_a_batch():
    assert splits(FAILED, 2) and splits(GAVE_UP, 2)
    assert not (splits(FAILED, 1) or splits(LATER, 2) or splits(Done({0: FAILED}), 2))


@pytest.mark.parametrize(("reply", "limit"), [(Done(), None), (LATER, 4), (FAILED, 1), (GAVE_UP, 1)])
def test_an_event_that_ends_a_whole_call_stays_alone(reply, limit):
    assert next_batch_limit(reply, 4) == limit


def test_the_longest_wait_for_the_whole_consumer_holds_it():
    assert hold_until(Done({0: Later(5, True), 1: Later(9, True), 2: LATER}), START) == at(9)
    assert hold_until(Later(5, True), START) == at(5)
    assert hold_until(LATER, START) is None


def test_a_wait_costs_no_attempt_and_remembers_the_first():
    assert after(LATER, after(LATER), at(30)) == Attempts(retry_at=at(60), put_off_at=START, asked_at=at(30))


def test_failures_back_off_and_giving_up_parks():
    assert [after(FAILED).retry_at, after(FAILED, after(FAILED)).retry_at] == [at(5), at(20)]
    assert (after(GAVE_UP).retry_at, after(GAVE_UP).failures[0].message) == (None, "GiveUp: no")


def test_a_stored_message_is_short_and_can_be_encoded():
    [failure] = after(Failed("", "\ud800" * 5000)).failures
    assert len(failure.message.encode()) == LONGEST_MESSAGE
