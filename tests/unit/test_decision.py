from dataclasses import replace
from datetime import timedelta

import pytest

from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.order import Order
from sursa_inbox.model.events.stored_event import CORRECTION, Failure, Outcome, Result
from sursa_inbox.model.lanes.attempts import Attempts, Block, BlockReason
from sursa_inbox.model.lanes.decision import (
    Circumstances,
    Finish,
    Run,
    Wait,
    decide,
    idempotency_key,
    replay_id,
)
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.mirrors.copy import Copy
from tests.support.model import OBJECT, at, event

SKIP = Spec("app", "skip", ("card.*",), 20, timedelta(days=3))
DELIVER = replace(SKIP, late="deliver")
MIRROR = replace(DELIVER, mirrors="card")
EMPTY = Lane(OBJECT, "app")
AFTER_E6 = EMPTY.ran(event(6), Order.NEXT, "skip")
FAILURE = Failure(at(7), "KeyError: Merger plans")
PARKED = EMPTY.with_attempts("e5", Attempts().failed(FAILURE, None))
E5, ERASED, REPLAYED = event(5), event(5, erased=True), event(5, reruns={"app": "replay-1"})


def decision(event=E5, lane=EMPTY, spec=SKIP, now=10, **given):
    return decide(event, lane, spec, Circumstances(at(now), timedelta(days=90), **given))


def test_an_event_runs_only_if_the_consumer_may_be_called():
    assert [decision(may_call=may) for may in (True, False)] == [Run(Order.NEXT), Wait()]


def test_a_result_on_the_lane_stands_even_while_another_call_holds_the_lane():
    done = Result(Outcome.DONE, at(6))
    lane = EMPTY.finish(E5, done).leased("other", at(60))
    assert decision(ERASED, lane) == Finish(done, on_lane=True)


def test_nothing_else_is_decided_on_a_lane_that_another_call_holds():
    lane = EMPTY.leased("other", at(60))
    assert [decision(lane=lane), decision(ERASED, lane), decision(lane=lane.with_skip("e5"))] == [Wait()] * 3
    assert decision(lane=lane, now=60) == Run(Order.NEXT)


@pytest.mark.parametrize(
    ("case", "note"),
    [
        ({"lane": PARKED.with_skip("e5")}, "an operator skipped it"),
        ({"event": ERASED}, "the event was erased"),
        ({"event": event(5, type="question.asked")}, "the consumer no longer takes this type"),
        ({"event": REPLAYED, "newest_is_lost": True}, "the replay would have ended on an old state"),
    ],
)
def test_an_event_that_must_not_run_is_skipped_even_while_it_is_parked_and_paused(case, note):
    result = decision(**{"lane": PARKED, "may_call": False} | case).result
    assert (result.outcome, result.note, result.attempts) == (Outcome.SKIPPED, note, 1)


def test_the_result_of_an_erased_event_quotes_no_error():
    lane = PARKED.with_skip("e5")
    assert [decision(each, lane).result.failures for each in (E5, ERASED)] == [(FAILURE,), ()]


def test_an_older_event_is_late_for_a_skip_consumer_flagged_for_a_deliver_one_and_news_to_a_mirror():
    skip, deliver, mirror = (decision(lane=AFTER_E6, spec=spec) for spec in (SKIP, DELIVER, MIRROR))
    assert (skip.result.outcome, deliver, mirror) == (Outcome.LATE, Run(Order.LATE), Run(Order.NEXT))


def test_a_retry_waits_for_its_time_and_a_parked_event_for_a_person():
    lane = EMPTY.with_attempts("e5", Attempts().failed(FAILURE, at(30)))
    assert decision(lane=lane, now=29) == Wait(Block(BlockReason.RETRYING, "e5", at(30)))
    assert decision(lane=lane, now=30) == Run(Order.NEXT)
    assert decision(lane=PARKED, now=10**8) == Wait(Block(BlockReason.PARKED, "e5"))


def test_an_older_event_has_attempts_of_its_own():
    assert decision(event(4), PARKED) == Run(Order.NEXT)


def test_a_mirror_runs_for_an_erased_event():
    assert decision(ERASED, spec=MIRROR) == Run(Order.NEXT)


def test_a_mirror_merges_an_event_only_if_it_has_surely_read_the_object_since():
    just_after, well_after = (replace(EMPTY, copy=Copy(synced_at=at(second))) for second in (7, 8))
    assert decision(lane=well_after, spec=MIRROR).result.outcome is Outcome.DONE
    assert decision(spec=MIRROR, synced_since_listing=True).result.outcome is Outcome.DONE
    assert decision(lane=just_after, spec=MIRROR) == Run(Order.NEXT)
    assert decision(REPLAYED, well_after, MIRROR) == Run(Order.NEXT)
    assert decision(lane=well_after, spec=DELIVER, synced_since_listing=True) == Run(Order.NEXT)


def test_only_a_skip_consumers_rerun_has_an_idempotency_key_of_its_own():
    keys = [idempotency_key(*pair) for pair in ((E5, SKIP), (REPLAYED, DELIVER), (REPLAYED, SKIP))]
    assert keys == ["app:e5", "app:e5", "app:e5:replay-1"]


def test_the_correction_of_a_tie_is_no_replay():
    corrected = event(5, reruns={"app": f"{CORRECTION}1"})
    assert [replay_id(each, "app") for each in (E5, corrected, REPLAYED)] == [None, None, "replay-1"]
