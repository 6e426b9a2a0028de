from dataclasses import replace
from datetime import timedelta

import pytest

from sursa_inbox.errors import Busy
from sursa_inbox.model.command import Action, Command
from sursa_inbox.model.lane import (
    REMEMBERED_ATTEMPTS,
    REMEMBERED_COMMANDS,
    Attempts,
    Block,
    BlockReason,
    Lane,
)
from sursa_inbox.model.order import Order, Position
from sursa_inbox.model.stored_event import Failure, Outcome, Result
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


def test_a_backlog_holds_back_its_own_instant_and_newer_events_but_not_older_ones():
    lane = EMPTY.with_backlog(at(5), at()).with_backlog(at(6), at())
    assert [lane.holds_back(event(n)) for n in (4, 5, 6)] == [False, True, True]


def test_a_lane_is_stuck_since_its_first_backlog_until_it_is_cleared():
    lane = EMPTY.with_backlog(at(5), at(10)).with_backlog(at(4), at(20))
    assert (lane.stuck_since, lane.cleared()) == (at(10), EMPTY)


def test_a_retrying_lane_is_due_and_drains_at_its_retry_time():
    lane = blocked_at_e5(BlockReason.RETRYING, at(30))
    assert (lane.due(at()), lane.can_drain(at(29)), lane.can_drain(at(30))) == (at(30), False, True)


def test_a_parked_lane_is_due_only_for_a_command():
    lane = blocked_at_e5(BlockReason.PARKED)
    assert (lane.due(at()), lane.can_drain(at(days=999))) == (None, False)
    assert lane.commanded(Command("c", Action.RETRY, ("e5",))).due(at()) == at()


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
