from dataclasses import replace
from datetime import timedelta

import pytest

from sursa_inbox.errors import Busy
from sursa_inbox.model.events.order import Order, Position
from sursa_inbox.model.events.stored_event import Failure, Outcome, Result, Source
from sursa_inbox.model.lanes.attempts import Attempts, Block, BlockReason
from sursa_inbox.model.lanes.command import Action, Command
from sursa_inbox.model.lanes.lane import REMEMBERED_ATTEMPTS, REMEMBERED_COMMANDS, Lane, WorkKind
from tests.support.model import OBJECT, at, event

EMPTY = Lane(OBJECT, "app")
AFTER_E5 = EMPTY.ran(event(5), Order.NEXT, "skip")
WRONG_TIE = replace(AFTER_E5, position=Position(at(5), {"first": 1, "second": 2}, "first"))
RETENTION = timedelta(days=90)
FAILURE = Failure(at(), "KeyError: Merger plans")
DONE = Result(Outcome.DONE, at())


def blocked_at_e5(reason, until=None):
    return EMPTY.blocked(event(5), Block(reason, "e5", until), at())


def test_an_older_event_is_skipped_or_flagged_as_the_consumer_chose():
    assert AFTER_E5.judge(event(4), "skip", RETENTION) is Outcome.LATE
    assert AFTER_E5.judge(event(4), "deliver", RETENTION) is Order.LATE


def test_the_event_at_the_position_does_not_run_twice():
    assert AFTER_E5.judge(event(5), "deliver", RETENTION) is Outcome.DONE


def test_an_event_older_than_the_retention_runs_only_if_it_cannot_be_a_duplicate():
    verdicts = [AFTER_E5.judge(event(n, received_at=at(days=91)), "deliver", RETENTION) for n in (4, 5, 6)]
    assert verdicts == [Outcome.EXPIRED, Outcome.EXPIRED, Order.NEXT]


def test_a_replayed_event_runs_and_leaves_the_position_where_it_was():
    replayed = event(4, reruns={"app": "replay"})
    assert AFTER_E5.judge(replayed, "skip", RETENTION) is Order.NEXT
    assert AFTER_E5.ran(replayed, Order.NEXT, "skip").position == AFTER_E5.position


def test_a_lane_is_idle_only_without_backlog_commands_or_lease():
    busy = (
        EMPTY.with_waiting(event(5), at(6)),
        EMPTY.commanded(Command("c", Action.RETIRE)),
        EMPTY.leased("owner", at(60)),
    )
    assert [lane.is_idle(at(59)) for lane in (AFTER_E5, *busy)] == [True, False, False, False]
    assert busy[-1].is_idle(at(60))


@pytest.mark.parametrize("number", [4, 5, 6, 7, 8])
def test_an_event_that_joins_a_backlog_always_changes_the_lane(number):
    lane = EMPTY.with_waiting(event(5), at(9)).with_waiting(event(7), at(9))
    joined = lane.with_waiting(event(number), at(9))
    assert joined != lane
    assert joined.backlog.start == at(min(number, 5))
    assert joined.has_only_grown_since(lane) == (number == 8)


def test_an_event_from_the_feed_may_belong_anywhere_in_its_second():
    first, second = (event(5, id=name, sequence=None) for name in "ab")
    lane = EMPTY.with_waiting(first, at(9))
    assert not lane.with_waiting(second, at(9)).has_only_grown_since(lane)


def test_a_claim_keeps_what_joined_the_backlog_meanwhile():
    lane = EMPTY.with_waiting(event(5), at(9))
    claimed = lane.leased("owner", at(60)).with_growth_of(lane.with_waiting(event(6), at(9)))
    assert (claimed.lease_owner, claimed.backlog.end.id) == ("owner", "e6")
    assert not claimed.has_only_grown_since(lane)


def test_only_an_older_event_unblocks_a_parked_lane():
    lane = blocked_at_e5(BlockReason.PARKED)
    assert [lane.with_waiting(event(n), at(9)).can_drain(at(9)) for n in (4, 5, 6)] == [True, False, False]


def test_a_first_attempt_is_due_from_its_arrival_and_then_goes_to_the_back_of_the_queue():
    lane = EMPTY.with_waiting(event(5), at(8)).with_waiting(event(6), at(9))
    assert lane.work(at(10)) == (WorkKind.LIVE, at(5))
    drained = lane.drained_to(at(6), at(11))
    assert (drained.work(at(12)), drained.backlog.start) == ((WorkKind.LIVE, at(11)), at(6))
    assert (drained.cleared().work(at(12)), EMPTY.drained_to(at(6), at(11))) == (None, EMPTY)


def test_a_sync_is_bulk_work_until_a_live_event_waits_behind_it():
    lane = EMPTY.with_waiting(event(5, source=Source.SYNC), at(5))
    assert lane.work(at(9))[0] is WorkKind.BULK
    assert lane.with_waiting(event(6), at(6)).work(at(9))[0] is WorkKind.LIVE


def test_a_leased_lane_is_due_when_its_lease_ends():
    lane = EMPTY.with_waiting(event(5), at(5)).leased("owner", at(60))
    assert lane.work(at(9)) == (WorkKind.LIVE, at(60))
    assert [lane.can_drain(at(59)), lane.can_drain(at(60)), lane.released().can_drain(at(9))] == [
        False,
        True,
        True,
    ]


def test_a_change_to_its_object_gives_a_parked_mirror_a_free_try():
    lane = blocked_at_e5(BlockReason.PARKED).with_attempts("e5", Attempts().failed(FAILURE, None))
    changed = lane.with_object_changed(at(9))
    assert (changed.attempts["e5"].used, changed.can_drain(at(9))) == (0, True)


def test_a_change_to_its_object_does_not_cut_short_a_wait_that_a_mirror_asked_for():
    lane = blocked_at_e5(BlockReason.RETRYING, at(30)).with_attempts("e5", Attempts(retry_at=at(30)))
    assert lane.with_object_changed(at(9)) == lane


def test_a_lane_is_stuck_since_its_first_backlog_until_it_is_cleared():
    lane = EMPTY.with_backlog(at(5), at(10)).with_backlog(at(4), at(20))
    assert (lane.stuck_since, replace(lane.cleared(), generation=0)) == (at(10), EMPTY)


def test_a_retrying_lane_is_due_and_drains_at_its_retry_time():
    lane = blocked_at_e5(BlockReason.RETRYING, at(30))
    assert lane.work(at()) == (WorkKind.RETRY, at(30))
    assert (lane.can_drain(at(29)), lane.can_drain(at(30))) == (False, True)


def test_a_parked_lane_is_due_only_for_a_command():
    lane = blocked_at_e5(BlockReason.PARKED)
    assert (lane.work(at(9)), lane.can_drain(at(days=999))) == ((WorkKind.PARKED, at()), False)
    assert lane.commanded(Command("c", Action.RETRY, ("e5",))).work(at(9)) == (WorkKind.COMMAND, at(9))


def test_a_retry_gives_back_every_attempt_and_keeps_the_history():
    lane = blocked_at_e5(BlockReason.PARKED).with_attempts("e5", Attempts().failed(FAILURE, None))
    lane = lane.retried("e5", at(9))
    assert lane.attempts["e5"] == Attempts(total=1, used=0, retry_at=at(9), failures=(FAILURE,))
    assert lane.can_drain(at(9))


def test_a_skip_unblocks_the_lane_only_if_it_names_the_blocking_event():
    lane = blocked_at_e5(BlockReason.PARKED)
    assert [lane.with_skip(name).can_drain(at()) for name in ("e5", "e6")] == [True, False]


def test_a_command_sent_twice_is_carried_out_once():
    command = Command("c", Action.SKIP, ("e5",))
    lane = EMPTY.commanded(command).commanded(command)
    assert (lane.commands, lane.carried_out(command).commanded(command).commands) == ((command,), ())


def test_a_lane_full_of_commands_refuses_all_but_retire():
    lane = replace(EMPTY, commands=tuple(Command(str(n), Action.RETRY) for n in range(REMEMBERED_COMMANDS)))
    with pytest.raises(Busy):
        lane.commanded(Command("more", Action.RETRY))
    assert lane.commanded(Command("more", Action.RETIRE)).commands[-1].action is Action.RETIRE


def test_a_tie_is_corrected_only_for_a_skip_consumer_with_no_backlog():
    lanes = WRONG_TIE, replace(WRONG_TIE, late="deliver"), WRONG_TIE.with_backlog(at(6), at())
    assert [lane.correction() for lane in lanes] == ["second", None, None]


def test_a_tie_is_left_alone_if_its_newest_event_will_not_run():
    assert [WRONG_TIE.passed(name).correction() for name in ("second", "other")] == [None, "second"]


def test_a_result_does_not_count_for_a_replay_of_its_event():
    lane = EMPTY.finish(event(5), DONE)
    assert (lane.result_of(event(5)), lane.result_of(event(5, reruns={"app": "replay"}))) == (DONE, None)


def test_a_result_is_kept_until_a_newer_event_finishes():
    lane = EMPTY.finish(event(5), DONE)
    assert [lane.finish(event(n), DONE).result_of(event(5)) for n in (4, 6)] == [DONE, None]


def test_only_the_latest_events_attempts_are_kept():
    lane, names = EMPTY, [f"e{n}" for n in range(REMEMBERED_ATTEMPTS + 3)]
    for name in names:
        lane = lane.with_attempts(name, Attempts(total=1))
    assert list(lane.attempts) == names[3:]


def test_erasing_removes_the_error_messages_of_the_named_events_only():
    lane = EMPTY.finish(event(4), replace(DONE, failures=(FAILURE,)))
    lane = lane.with_attempts("e5", Attempts().failed(FAILURE, None))
    assert lane.mentions() == {"e5"}  # a finished event's messages are on its own row
    erased = [lane.without_messages(name) for name in ("e4", "e5")]
    assert [repr(each).count(FAILURE.message) for each in erased] == [1, 0]
