"""A slow or busy consumer costs little more than a quick one, and keeps within its limits when AWS is slow."""

import json
from itertools import count, pairwise

import pytest

from sursa_inbox import RetryLater
from sursa_inbox.model.consumers.spec import LARGEST_BATCH_BYTES
from tests.integration.test_batches import Batches, backlog, objects
from tests.support.timed import Timed, longest_wait, refusing, send
from tests.support.world import Hang, aws_error, ids

pytestmark = pytest.mark.in_memory


def calls_for_an_event(world, events):
    """Those of the receiver and the processor, at one event a second."""
    send(world, "first", every=5)
    world.calls.clear()
    send(world, *objects(events), every=1)
    world.run_for(5)
    assert world.unfinished() == []
    return sum(call.function in ("Receiver", "Processor") for call in world.calls) / events


def most_at_once(spans):
    return max(sum(began <= moment < ended for began, ended in spans) for moment, _ in spans)


def test_one_slow_call_in_a_hundred_costs_next_to_nothing(world):
    app, numbers = Timed(world, seconds=0.05), count()
    steady = calls_for_an_event(world, 20)
    app.error = lambda event: world.time.advance(0.55) if next(numbers) == 3 else None
    assert calls_for_an_event(world, 100) < 1.02 * steady


@pytest.mark.parametrize(("options", "most"), [({"seconds": 2}, 14), ({"rate": "3/s"}, 18)])
def test_a_slow_or_paced_handler_takes_few_more_calls(world, options, most):
    Timed(world, **options)
    assert calls_for_an_event(world, 40) <= most


def test_each_processor_makes_five_slow_calls_at_once(world):
    world.call_seconds = 0.008
    app = Timed(world, seconds=2)
    send(world, *objects(200))
    world.run_for(20)
    assert (len(app.done), most_at_once(app.spans) >= 25) == (200, True)


def test_50_slow_consumers_cost_within_a_fifth_of_50_quick_ones(world):
    consumers = [Timed(world, f"app{number}") for number in range(50)]
    quick = calls_for_an_event(world, 2)
    for each in consumers:
        each.seconds = 2
    assert calls_for_an_event(world, 6) < 1.2 * quick


def test_the_events_of_a_busy_card_are_handled_while_later_ones_are_filed(world):
    app, other = Timed(world, seconds=0.6), Timed(world, "other")
    events = [world.event(gap=0) for _ in range(60)]
    for event in events:
        world.post(event)
    world.call_seconds = 0.05
    world.run_for(1.5)
    app.seconds = 0
    world.run_for(120)
    assert (app.done, other.done) == (ids(*events), ids(*events))
    assert max(second[0] - first[1] for first, second in pairwise(app.spans)) < 2


def test_an_invocation_with_a_hanging_call_blocks_no_object_and_wastes_no_slot(world):
    world.pollers.slots[world.notices] = 1
    hanging, healthy = Timed(world, "a"), Timed(world, "b")
    hanging.error = lambda event: Hang()
    send(world, "c1", every=1)
    assert longest_wait(healthy, send(world, "c1", "c2", "c1", every=1)) < 0.3


def test_an_invocation_stops_polling_once_its_slow_call_has_ended(world):
    app = Timed(world, seconds=2)
    send(world, "slow", every=0.1)
    app.seconds = 0.05
    send(world, *objects(20), every=0.2)
    world.calls.clear()
    send(world, *objects(20), every=0.2)
    assert (len(app.done), [call for call in world.calls if call.operation == "ReceiveMessage"]) == (41, [])


def large_batches(world, **options):
    """The spans of the calls for 36 bodies, of which five fit in a batch."""
    app, spans = Batches(world, 100, **options), []

    def act(_):
        spans.append((world.aws.now(), world.aws.now() + 10))
        world.time.advance(10)

    app.act = act
    backlog(world, *objects(36), data={"text": "x" * (LARGEST_BATCH_BYTES // 6)})
    world.run_for(120)
    assert (max(app.sizes), len(app.returned)) == (5, 36)
    return spans


def test_batches_that_their_bytes_cut_short_run_side_by_side(world):
    assert most_at_once(large_batches(world)) == 5


def test_bodies_in_flight_are_bounded_by_the_functions_memory(world, monkeypatch):
    monkeypatch.setenv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "512")
    assert most_at_once(large_batches(world, concurrency=32)) == 3


@pytest.mark.parametrize("seconds", [0.05, 45])
def test_a_success_is_written_again_for_as_long_as_the_lease_lasts(world, seconds):
    app = Timed(world, seconds=1)
    send(world, "c1", every=0.99)
    with refusing(world, lambda call: call.writes("lane#")):
        world.run_for(seconds)
    world.run_for(200)
    assert (len(app.spans), world.unfinished()) == (1, [])


def test_a_call_does_not_outlive_its_lease_while_a_renewal_hangs(world):
    app = Timed(world, seconds=85, timeout=90)
    send(world, "c1", every=1)

    def hang_and_fail():
        world.time.advance(70)
        raise aws_error()

    world.before(lambda call: call.writes("lane#"), hang_and_fail)
    world.run_for(300)
    [(began, stopped), (again, _)] = app.spans
    assert (stopped - began < 60, again >= stopped, len(app.done)) == (True, True, 1)


def test_no_paced_call_starts_after_one_has_asked_the_whole_consumer_to_wait(world):
    app = Timed(world, seconds=0.2, rate="3/s")
    app.error = lambda event: RetryLater(60, whole_consumer=True) if len(app.spans) == 1 else None
    backlog(world, *objects(5))
    world.call_seconds = 0.05
    world.run_for(59)
    assert len(app.spans) == 1
    world.run_for(10)
    assert len(app.done) == 5


def test_on_failure_hears_of_a_timeout(world):
    app, heard = world.consumer(), []
    app.consumer.on_failure(lambda error, event, context: heard.append((type(error), event.id)))
    app.on(event := world.event(), lambda: world.time.advance(100))
    world.post(event)
    world.run_for(60)
    assert (heard, app.done) == ([(TimeoutError, event["id"])], ids(event))


def test_status_tells_an_old_backlog_that_is_being_worked_through_from_one_that_is_not(world):
    def is_overdue():
        [consumer] = json.loads(world.cli("status", "--json", code=None))["consumers"]
        return consumer["overdue_since"] is not None

    Timed(world, seconds=15)
    backlog(world, *objects(150))
    world.time.advance(minutes=10)
    assert is_overdue()
    world.run_for(100)
    assert not is_overdue()


def test_a_polled_notice_of_a_busy_object_is_deleted_before_it_shows_again(world):
    world.pollers.slots[world.notices] = 1
    app = Timed(world, seconds=2)
    send(world, "first", every=1)
    sent = send(world, *["busy"] * 25)
    world.run_for(70)
    replies = [call.reply or {} for call in world.calls if call.operation == "ReceiveMessage"]
    received = [message["MessageId"] for reply in replies for message in reply.get("Messages", ())]
    assert (app.done[1:], len(received)) == (list(sent), 25)


def test_a_backlog_is_handled_while_two_passes_still_file_it(world):
    app = Timed(world, concurrency=1)
    with world.pollers.running():
        world.time.advance(10)
    events = [world.event() for _ in range(300)]
    for event in events:
        world.post(event)
    world.call_seconds = 0.05
    world.inbox.wake_queue.remind(["object#card:c1"])
    world.run_for(30)
    unfiled = sum(row.state == "new" for row in world.rows())
    assert (unfiled > 0, len(app.done) > 60) == (True, True), len(app.done)
