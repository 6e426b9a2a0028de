"""What a call does to its lane."""

from dataclasses import replace

import pytest

from sursa_inbox.model.events.order import Order
from sursa_inbox.model.events.stored_event import Failure, Outcome, Result, Source, State, StoredEvent
from sursa_inbox.model.lanes.attempts import DIED, Attempts, Block, BlockReason
from sursa_inbox.model.lanes.claim import LEASE, Claim, Success
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.mirrors.copy import Reading
from tests.unit.scheduler.stage import app, at

NOW = at(100)
OLDER, FIRST, SECOND, NEWER = (
    StoredEvent("card", f"event#e{n}", f"e{n}", "card.updated", at(n), at(n), Source.DELIVERY, State.WAIT)
    for n in range(4)
)
READ = Lane("card", "app").with_waiting(FIRST, NOW).with_waiting(SECOND, NOW)
PRESUMED = Attempts().failed(Failure(NOW, DIED), at(105))
FAILED = Attempts().failed(Failure(NOW, "ValueError"), at(110))
DONE = Result(Outcome.DONE, NOW)

ONE = Claim(app().spec, READ, "me", FIRST.created_at)
BATCH = replace(ONE, spec=app(size=10).spec)
MIRROR = replace(ONE, spec=replace(ONE.spec, mirrors="card"))


def taken(claim, size=1, found=READ):
    return claim.taken(found, FIRST.id, PRESUMED, None, size, NOW)


def test_a_claim_leases_the_lane_and_counts_an_attempt_in_case_of_a_crash():
    lane = taken(ONE)
    assert ONE.holds(lane) and lane.lease_ends == NOW + LEASE
    assert lane.attempts == {FIRST.id: PRESUMED}


def test_a_crash_in_a_batch_splits_it_and_costs_no_attempt():
    lane = taken(BATCH, size=9)
    assert (lane.batch_limit, lane.attempts) == (4, {})


def test_a_newer_event_does_not_spoil_a_claim_and_is_not_lost():
    lane = taken(ONE, found=READ.with_waiting(NEWER, NOW))
    assert ONE.holds(lane) and (lane.backlog.end, lane.queued) == (NEWER.order_key, 3)


@pytest.mark.parametrize("found", [READ.with_waiting(OLDER, NOW), READ.leased("other", at(160))])
def test_a_lane_that_has_changed_otherwise_is_not_claimed(found):
    assert taken(ONE, found=found) == found
    assert MIRROR.unchanged(found, FIRST, DONE, Reading(NOW), NOW) == found


def test_only_the_owner_renews_withdraws_or_records():
    assert ONE.renewed(taken(ONE), at(115)).lease_ends == at(115) + LEASE
    lost = taken(replace(ONE, owner="other"))
    assert ONE.renewed(lost, at(115)) == lost
    assert ONE.withdrawn(lost, FIRST.id, called=False, split=False) == lost
    assert ONE.recorded(lost, [], (FIRST, FAILED), NOW) == lost


def test_a_withdrawn_claim_gives_the_attempt_back():
    lane = ONE.withdrawn(taken(ONE), FIRST.id, called=False, split=False)
    assert not lane.is_leased(NOW) and not lane.attempts


@pytest.mark.parametrize(("split", "limit"), [(True, 4), (False, None)])
def test_a_withdrawn_batch_is_halved_only_if_it_is_split(split, limit):
    assert BATCH.withdrawn(taken(BATCH, size=8), FIRST.id, called=True, split=split).batch_limit == limit


@pytest.mark.parametrize(("called", "fingerprint"), [(False, "known"), (True, None)])
def test_only_a_call_puts_a_mirrors_copy_in_doubt(called, fingerprint):
    read = replace(READ, copy=replace(READ.copy, is_mirror=True, fingerprint="known"))
    claim = replace(MIRROR, read=read)
    lane = claim.taken(read, FIRST.id, PRESUMED, Reading(NOW, "new"), 1, NOW)
    assert claim.withdrawn(lane, FIRST.id, called=called, split=False).copy.fingerprint == fingerprint


def test_a_success_moves_the_position_and_is_kept_on_the_lane():
    lane = ONE.recorded(taken(ONE), [Success(FIRST, Order.NEXT, DONE)], None, NOW)
    assert (lane.position.at, lane.result_of(FIRST), lane.queued) == (FIRST.created_at, DONE, 1)
    assert not lane.attempts and not lane.is_leased(NOW)


def test_a_failure_blocks_the_lane_until_its_retry():
    lane = ONE.recorded(taken(ONE), [], (FIRST, FAILED), NOW)
    assert (lane.block, lane.attempts) == (Block(BlockReason.RETRYING, FIRST.id, at(110)), {FIRST.id: FAILED})


def test_a_failure_does_not_block_an_older_event_that_came_during_the_call():
    assert ONE.recorded(taken(ONE).with_waiting(OLDER, NOW), [], (FIRST, FAILED), NOW).block is None


def test_a_lane_with_results_to_pass_on_is_not_blocked_yet():
    lane = BATCH.recorded(taken(BATCH, 2), [Success(FIRST, Order.NEXT, DONE)], (SECOND, FAILED), NOW)
    assert (lane.block, lane.attempts, lane.batch_limit) == (None, {SECOND.id: FAILED}, 10)


def test_an_unchanged_object_is_finished_without_a_lease():
    lane = MIRROR.unchanged(READ, FIRST, DONE, Reading(NOW, "same"), NOW)
    assert (lane.result_of(FIRST), lane.copy.fingerprint, lane.lease_owner) == (DONE, "same", None)
