from dataclasses import replace

import pytest

from sursa_inbox.model.events.order import Order, oldest_first
from sursa_inbox.model.events.stored_event import Outcome, Result, Source, State
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.lanes.replay import Refused, through_newest, why_not_replayable
from sursa_inbox.model.mirrors.copy import Copy
from tests.support.model import OBJECT, at, event

E1, E2, E3 = event(1), event(2), event(3)
WAITING = {"state": State.WAIT, "waiting": frozenset({"app"})}


def lane_after(last, consumer="app", **fields):
    return replace(Lane(OBJECT, consumer).ran(last, Order.NEXT, "skip"), **fields)


def replay(chosen, rows, *lanes):
    """The ids that run, or Refused. The consumer takes only card events."""
    by_consumer = {lane.consumer: lane for lane in lanes}
    runs = through_newest("app", by_consumer, chosen, rows, lambda row: row.type.startswith("card."))
    return Refused if isinstance(runs, Refused) else [row.id for row in runs]


def test_a_replay_runs_from_the_first_chosen_event_through_the_newest():
    assert replay({"e2"}, [E3, E1, E2], lane_after(E3)) == ["e2", "e3"]


@pytest.mark.parametrize(
    "fields", [{"type": "tag.added"}, {"state": State.WITHHELD}, {"source": Source.SYNC}, {"erased": True}]
)
def test_a_replay_passes_over_what_the_consumer_cannot_be_given(fields):
    assert replay({"e1"}, [E1, event(2, **fields), E3], lane_after(E3)) == ["e1", "e3"]


def test_a_skipped_event_is_replayed_only_if_it_is_chosen():
    lane = lane_after(E3, skipped=("e2",))
    assert replay({"e1"}, [E1, E2, E3], lane) == ["e1", "e3"]
    assert replay({"e1", "e2"}, [E1, E2, E3], lane) == ["e1", "e2", "e3"]


def test_a_waiting_event_is_replayed_only_if_it_has_already_run():
    rows = [E1, event(2, **WAITING)]
    assert replay({"e1"}, rows, lane_after(E1)) == ["e1"]
    assert replay({"e1"}, rows, lane_after(E2)) == ["e1", "e2"]


def test_a_replay_includes_an_event_of_a_batch_whose_result_is_only_on_the_lane():
    rows = [E1, event(2, **WAITING), event(3, **WAITING)]
    lane = lane_after(E3).finish_all([(row, Result(Outcome.DONE, at(9))) for row in rows[1:]])
    assert replay({"e1"}, rows, lane) == ["e1", "e2", "e3"]


@pytest.mark.parametrize("newest", [[], [event(2, erased=True)], [event(2, type="tag.added")]])
def test_a_replay_is_refused_if_the_newest_event_expired_was_erased_or_is_no_longer_taken(newest):
    assert replay({"e1"}, [E1, *newest], lane_after(E2)) is Refused


def test_a_replay_is_refused_if_the_last_event_that_ran_was_erased_though_a_newer_one_waits():
    assert replay({"e1"}, [E1, event(2, erased=True), event(3, **WAITING)], lane_after(E2)) is Refused


def test_a_new_consumer_is_refused_if_another_lane_but_a_mirrors_knows_a_newer_expired_event():
    assert replay({"e1"}, [E1], lane_after(E2, "other")) is Refused
    assert replay({"e1"}, [E1], lane_after(E2, "other", copy=Copy(is_mirror=True))) == ["e1"]


def test_events_of_one_instant_go_by_sequence_and_then_by_their_rank_in_the_feed():
    tied = [event(n, created_at=at(), sequence=None, rank=-n) for n in (1, 2)]
    tied += [event(n, created_at=at(), sequence=10 - n) for n in (3, 4)]
    assert [row.id for row in oldest_first(tied)] == ["e4", "e3", "e2", "e1"]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({}, None),
        ({"state": State.TEST}, "it is test"),
        ({"source": Source.SYNC}, "it is a sync request"),
        ({"erased": True}, "it was erased"),
        (WAITING, "it has yet to run"),
    ],
)
def test_an_event_that_cannot_be_replayed_says_why(fields, reason):
    assert why_not_replayable(event(1, **fields), "app") == reason
