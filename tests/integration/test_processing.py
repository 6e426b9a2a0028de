from datetime import timedelta
from itertools import groupby

import pytest

from sursa_inbox import GiveUp, RetryLater
from sursa_inbox.consumers.calls import Failed
from sursa_inbox.processing import listing
from sursa_inbox.storage.event_rows import DueCategory
from tests.support.crashes import at_every_call
from tests.support.time import current_process
from tests.support.world import Hang, Killed, aws_error, ids

MINUTE = timedelta(minutes=1)


def test_the_sweeper_starts_a_retry_whose_wake_up_was_lost(world):
    app, event = world.consumer(), world.event()
    app.on(event, RetryLater(30))
    world.deliver(event)
    assert world.take_notices()
    world.wait(seconds=30)
    assert (app.done, world.unfinished()) == (ids(event), [])


def test_a_lost_notice_is_made_up_for_by_the_next(world):
    app, e1, e2 = world.consumer(), world.event(), world.event()
    world.post(e1)
    world.take_notices()
    world.deliver(e2)
    assert (app.done, world.unfinished()) == (ids(e1, e2), [])


def test_a_duplicate_neither_hides_a_retry_nor_adds_a_run(world):
    app, event = world.consumer(), world.event()
    app.on(event, ValueError())
    world.deliver(event)
    world.deliver(event)
    assert len(app.calls) == 1
    world.wait(seconds=7)
    world.deliver(event)
    assert [(c.attempt, c.idempotency_key) for _, c in app.calls] == [
        (n, f"app:{event['id']}") for n in (1, 2)
    ]
    assert world.unfinished() == []


def test_a_finished_late_event_is_not_run_again_when_the_function_dies_in_the_next_consumer(world):
    a, b = world.consumer("a", late="deliver"), world.consumer("b", late="deliver")
    e0, e1, e2 = world.event(), world.event(), world.event()
    world.deliver(e2)

    def die_once_a_has_finished():
        world.time.advance(0.1)
        raise Killed

    b.on(e1, die_once_a_has_finished)
    world.deliver(e1)
    world.deliver(e0)
    world.wait(minutes=2)
    assert a.tried == ids(e2, e1, e0)
    assert b.done == ids(e2, e0, e1)


@pytest.mark.in_memory
def test_a_hanging_handler_holds_back_only_its_own_lane(world):
    a, b = world.consumer("a"), world.consumer("b")
    x, y = world.event(object_id="x"), world.event(object_id="y")
    a.on(x, Hang())
    world.post(x), world.post(y)
    world.run_for(2)
    assert (a.done, b.done) == (ids(y), ids(x, y))
    world.run_for(17)
    assert a.tried == ids(x, y)
    world.run_for(8)  # its timeout, and the first backoff
    assert (a.done, b.done) == (ids(y, x), ids(x, y))


@pytest.mark.in_memory
def test_a_consumer_that_always_hangs_leaves_time_for_the_whole_batch(world):
    a, b = world.consumer("a"), world.consumer("b")
    a.always = Hang()
    events = [world.event(object_id=f"c{n}") for n in range(10)]
    for event in events:
        world.post(event)
    world.run_for(2)
    assert b.done == ids(*events)
    hung, a.always = set(a.tried), None
    world.run_for(30)
    assert sorted(a.done) == sorted(ids(*events))
    assert {event.id for event, context in a.calls if context.attempt > 1} == hung


@pytest.mark.in_memory
def test_a_handler_starts_only_if_its_whole_timeout_remains_and_the_rest_is_due_at_once(world):
    app, start, invocations = world.consumer(timeout=600), world.time.now(), set()
    e1, e2 = world.event(gap=0), world.event(gap=0)
    app.always = lambda: invocations.add(current_process().invocation)
    app.on(e1, lambda: (app.always(), world.time.advance(301)))  # of the invocation's 900 s
    world.deliver(e1, e2)
    assert (app.done, [context.attempt for _, context in app.calls]) == (ids(e1, e2), [1, 1])
    assert len(invocations) == 2
    assert world.time.now() - start < timedelta(seconds=305)


@pytest.mark.in_memory
def test_a_long_backlog_gives_way_to_the_rest_of_its_batch(world):
    app = world.consumer()
    app.always = lambda: world.time.advance(16)
    x1, x2, x3, y = events = [world.event(object_id=name, gap=0) for name in "xxxy"]
    for event in events:
        world.post(event)
    world.run_for(50)
    assert app.done == ids(x1, y, x2, x3)


def test_a_batch_that_fails_whole_leaves_nothing_behind_for_the_next(world):
    app = world.consumer()
    first = [world.event(object_id=name) for name in "ab"]
    world.before(lambda call: call.operation == "Query", aws_error())
    world.before(lambda call: call.operation == "Query", aws_error())
    world.deliver(*first)
    world.deliver(later := world.event(object_id="c"))
    assert (app.done, len(world.logged("visit_failed"))) == (ids(later), 2)
    world.wait(minutes=1)
    assert app.done == ids(later, *first)


def test_late_update_does_not_undo_an_archive(world):
    skip, deliver = world.consumer("app"), world.consumer("audit", late="deliver")
    update, archive = world.event("card.updated"), world.event("card.archived")
    world.deliver(archive)
    world.deliver(update)
    assert (skip.done, world.outcome(update)) == (ids(archive), "late")
    assert (deliver.done, deliver.orders) == (ids(archive, update), ["next", "late"])


@pytest.mark.parametrize("portion", [2, 90])
def test_events_of_one_second_run_in_sequence_order(world, monkeypatch, portion):
    monkeypatch.setattr(listing, "PORTION", portion)
    app, events = world.consumer(), [world.event(gap=n % 4 == 0) for n in range(12)]
    world.deliver(*reversed(events))
    assert (app.done, set(app.orders)) == (ids(*events), {"next"})


@pytest.mark.parametrize(("gap", "order"), [(60, "unsure"), (600, "next")])
def test_events_run_after_the_sequence_restarts(world, gap, order):
    app = world.consumer()
    world.deliver(world.event() | {"sequence": 5000})
    world.deliver(world.event(gap=gap) | {"sequence": 1})
    world.deliver(world.event() | {"sequence": 2})
    assert app.orders == ["next", order, "next"]


def test_an_event_dated_next_year_does_not_move_the_position(world):
    app, future, real = (
        world.consumer(),
        world.event() | {"created_at": "2027-12-31T10:00:00Z"},
        world.event(),
    )
    world.deliver(future)
    world.deliver(real)
    assert (world.row(future).state, app.done) == ("unreadable", ids(real))


def test_a_clock_2_s_ahead_moves_the_position_as_usual(world):
    app, older = world.consumer(), world.event()
    world.deliver(ahead := world.event(created_at=world.time.now() + timedelta(seconds=3)))
    world.deliver(older)
    assert (app.done, world.outcome(older)) == (ids(ahead), "late")


def test_a_failing_event_backs_off_for_three_days_and_parks_with_newer_ones_behind_it(world):
    app, other = world.consumer(), world.consumer("other")
    e1, e2 = world.event(), world.event()
    app.always = ValueError("no")
    start = world.time.now()
    world.deliver(e1, e2)
    while until := world.lane().block.until:
        world.wait(seconds=(until - world.time.now()).total_seconds() + 0.001)
    assert (app.tried, other.done, world.lane().block.reason) == (ids(e1) * 14, ids(e1, e2), "parked")
    assert 2.4 < (world.time.now() - start) / timedelta(days=1) < 3.6
    world.time.advance(days=9)
    assert world.sweep() == {"notices": 0}


def test_a_notice_that_comes_a_moment_before_the_retry_time_does_not_delay_the_retry(world):
    app, event = world.consumer(), world.event()
    app.on(event, RetryLater(30))
    world.deliver(event)
    world.time.advance(30)
    world.sweep()
    world.time.moment -= timedelta(seconds=1)
    world.process()
    world.wait(seconds=1)
    assert app.done == ids(event)


def test_retry_later_uses_no_attempt_and_give_up_parks_at_once(world):
    app, event = world.consumer(retry_for=0), world.event()
    app.on(event, RetryLater(600), GiveUp("no such account"))
    world.deliver(event)
    world.wait(seconds=599)
    assert len(app.calls) == 1
    world.wait(seconds=1)
    assert [context.attempt for _, context in app.calls] == [1, 1]
    assert world.lane().block.reason == "parked"
    assert world.lane().attempts[event["id"]].failures[-1].message == "GiveUp: no such account"


def test_a_crash_counts_as_a_failure(world):
    app, event = world.consumer(retry_for=5), world.event()
    app.always = Killed()
    world.deliver(event)
    world.wait(MINUTE, minutes=30)
    assert ([context.attempt for _, context in app.calls], world.lane().block.reason) == ([1, 2], "parked")


@at_every_call("Processor")
def test_a_backlog_keeps_its_order_wherever_the_function_dies(world, crash):
    app, e1, e2, returns = world.consumer(late="deliver"), world.event(), world.event(), []
    app.always = lambda: returns.append(len(world.calls))
    app.on(e1, ValueError())
    world.deliver(e1, e2)
    crash.arm()
    world.wait(seconds=7)
    world.deliver(e3 := world.event())
    world.wait(MINUTE, minutes=7)
    # It may die between a handler's return and the first write after it, and then that one runs again.
    assert [name for name, _ in groupby(app.done)] == ids(e1, e2, e3)
    assert len(app.done) == 3 + any(map(crash.came_before_any_write_since, returns))
    assert (set(app.orders), world.unfinished()) == ({"next"}, [])


def test_an_older_event_is_late_after_a_crash_between_position_and_outcome(world):
    app, e1, e2 = world.consumer(), world.event(), world.event()
    world.before(lambda call: call.writes("event#") and call.function == "Processor", Killed())
    world.deliver(e2)
    world.deliver(e1)
    assert (app.tried, world.outcome(e1), world.outcome(e2)) == (ids(e2), "late", "done")


@pytest.mark.in_memory
def test_a_closed_row_that_the_due_index_still_lists_gets_no_notice(world):
    world.consumer()
    world.post(world.event())
    world.aws.index_lag = lambda: 600
    world.process()
    world.time.advance(minutes=2)
    world.sweep()
    stale = list(world.inbox.due_index.list(DueCategory.EVENTS))
    assert (len(stale), world.take_notices()) == (1, [])
    assert not any("due_at" in item for item in world.items())


def test_a_handlers_message_is_on_the_lane_and_in_no_log_or_notice(world, capsys):
    app, event = world.consumer(), world.event(data={"title": "Merger plans"})
    app.on(event, KeyError("Merger plans \ud800"))
    world.deliver(event)
    assert "Merger plans" in world.lane().attempts[event["id"]].failures[0].message
    assert world.logged("handler_failed")[0]["cause"].startswith("KeyError at ")
    notices = [call.params for call in world.calls if call.operation == "SendMessage"]
    public = repr((world.logs, capsys.readouterr(), notices))
    assert "Merger" not in public
    assert world.endpoint.secret[6:] not in public


@pytest.mark.in_memory
def test_a_parked_backlog_costs_other_consumers_nothing(world):
    def reads_for_one_more():
        world.post(world.event())
        world.calls.clear()
        world.process()
        return len(world.calls), sum(len(call.reply.get("Items", ())) for call in world.calls)

    stuck, healthy = world.consumer(), world.consumer("healthy")
    stuck.always = GiveUp("stuck")
    world.deliver(world.event())
    behind_one = reads_for_one_more()
    waiting = next(item for item in world.table.main.items.values() if "waiting" in item)
    for number in range(10_000):
        world.table.PutItem(Item=waiting | {"sk": {"S": f"event#copy{number}"}})
    assert reads_for_one_more() == behind_one
    assert len(healthy.done) == 3


@pytest.mark.in_memory
def test_a_processor_that_is_down_for_3_hours_gets_fewer_than_10_notices_an_event(world):
    app, event = world.consumer(), world.event()
    world.post(event)
    for _ in range(180):
        world.time.advance(60)
        world.sweep()
    sent = [call for call in world.calls if call.operation.startswith("SendMessage")]
    assert sum(len(call.params.get("Entries", [call])) for call in sent) == 7
    world.take_notices()
    world.wait(hours=1)
    assert app.done == ids(event)


@pytest.mark.in_memory
def test_a_consumer_that_fails_on_ten_objects_in_a_row_opens_its_breaker_and_uses_no_attempts(world):
    app = world.consumer()
    app.always = ValueError()
    events = [world.event(object_id=f"c{n}", gap=0) for n in range(15)]
    for event in events:
        world.post(event)
        world.run_for(0.1)
    world.run_for(12.5)
    assert len(app.calls) == 11  # one is a probe
    assert world.inbox.consumer_states.of("app").breaker_open
    app.always = None
    world.run_for(16)
    assert sorted(context.attempt for _, context in app.calls[11:]) == [1] * 4 + [2] * 11
    assert (world.inbox.consumer_states.of("app").breaker_open, world.unfinished()) == (False, [])


def test_failures_with_a_success_between_them_leave_the_breaker_closed(world):
    app = world.consumer()
    for number in range(15):
        app.always = None if number == 8 else ValueError()
        world.deliver(world.event(object_id=f"c{number}", gap=0))
    assert len(app.calls) == 15


def test_while_a_module_does_not_import_the_others_run_and_nothing_is_lost_to_it(world):
    healthy = world.consumer("healthy")
    world.broken = {"consumers.a": Failed("SyntaxError", ""), "consumers.b": Failed("SyntaxError", "")}
    world.deliver(e1 := world.event(), e2 := world.event())
    assert (healthy.done, world.row(e1).state) == (ids(e1, e2), "wait")
    assert world.logged("import_failed")

    a = world.consumer("a")
    del world.broken["consumers.a"]
    world.deliver(e3 := world.event())
    assert a.done == ids(e1, e2, e3)

    b = world.consumer("b")
    world.broken = {}
    world.wait(minutes=5)
    assert healthy.done == a.done == b.done == ids(e1, e2, e3)
    assert world.unfinished() == []


def test_a_new_consumer_starts_with_the_events_that_are_still_new(world):
    app, waiting, new = world.consumer(), world.event(), world.event()
    app.on(waiting, ValueError())
    world.deliver(waiting)
    world.post(new)
    added = world.consumer("added")
    world.wait(minutes=1)
    assert (app.done, added.done) == (ids(waiting, new), ids(new))


def test_a_consumer_that_was_removed_for_a_while_finds_its_backlog_again(world):
    app, event = world.consumer(), world.event()
    app.on(event, ValueError())
    world.deliver(event)
    removed = world.consumers.pop("app")
    world.wait(minutes=1)
    assert world.row(event).waiting == {"app"}
    world.consumers["app"] = removed
    world.wait(minutes=5)
    assert app.done == ids(event)


def test_a_duplicate_that_outlived_its_row_does_not_run(world):
    app, events = world.consumer(late="deliver"), [world.event(), world.event(), world.event(gap=0)]
    world.deliver(*events)
    world.time.advance(days=91)
    for row in world.rows():
        world.inbox.table.delete((row.partition, row.sort))
    world.deliver(*events)
    assert (app.tried, {world.outcome(event) for event in events}) == (ids(*events), {"expired"})


def test_a_fixed_module_gets_its_events_within_minutes_however_long_it_was_broken(world):
    world.broken = {"consumers.a": Failed("SyntaxError", "")}
    world.deliver(event := world.event())
    world.wait(5 * MINUTE, minutes=85)
    app, world.broken = world.consumer(), {}
    world.wait(minutes=5)
    assert app.done == ids(event)


def test_a_result_that_has_not_reached_its_event_survives_the_run_of_an_older_one(world):
    app, (e0, e1, e2) = world.consumer(late="deliver"), (world.event() for _ in range(3))
    world.deliver(e2)
    world.before(lambda call: call.function == "Processor" and call.writes("event#"), aws_error())
    world.deliver(e1)
    world.deliver(e0)
    assert (app.tried, world.unfinished()) == (ids(e2, e1, e0), [])


def test_the_sweeper_does_not_move_a_due_time_that_changed_since_it_looked(world):
    app, event = world.consumer(), world.event()
    app.on(event, RetryLater(600))
    world.post(event)
    world.time.advance(60)
    world.before(lambda call: call.function == "Sweeper" and call.writes("event#"), world.process)
    assert world.sweep() == {"notices": 0}
    assert [item["sk"] for item in world.items() if "due_at" in item] == ["lane#app"]
    assert world.lane().block.until == world.time.now() + timedelta(seconds=600)
