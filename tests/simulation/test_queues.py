"""The in-memory queues, as a function sees them that receives and deletes messages itself."""

from collections import Counter

import pytest

from tests.simulation.direct import DirectClients
from tests.support.memory_world import MemoryWorld


@pytest.fixture(params=["boto3", "direct"])
def world(request):
    with MemoryWorld(clients=DirectClients() if request.param == "direct" else None).running() as world:
        yield world


def send(world, body, group="g"):
    world.clients["sqs"].send_message(QueueUrl=world.resources.queue, MessageBody=body, MessageGroupId=group)


def as_processor(world, method, **params):
    call = getattr(world.clients["sqs"], method)
    return world.as_function("Processor", lambda: call(QueueUrl=world.resources.queue, **params))


def receive(world, wait=0):
    reply = as_processor(world, "receive_message", VisibilityTimeout=5, WaitTimeSeconds=wait)
    return reply.get("Messages", [None])[0]


def delete(world, handle):
    return as_processor(world, "delete_message_batch", Entries=[{"Id": "0", "ReceiptHandle": handle}])


def seconds(world):
    return round((world.time.now() - world.START).total_seconds(), 3)


def test_a_long_poll_ends_when_a_message_arrives_or_its_time_is_up(world):
    world.queue_delay = 0.03
    assert (receive(world, 2), seconds(world)) == (None, 2)
    world.time.after(1, lambda: world.spawn(lambda: send(world, "a")))
    assert (receive(world, 20)["Body"], seconds(world)) == ("a", 3.03)


def test_a_group_is_free_once_its_message_is_visible_again_or_deleted(world):
    send(world, "a")
    send(world, "b")
    first, second = receive(world), receive(world, 20)
    assert (second["Body"], seconds(world)) == ("a", 5)
    assert delete(world, first["ReceiptHandle"])["Failed"]
    world.time.after(1, lambda: world.spawn(lambda: delete(world, second["ReceiptHandle"])))
    assert (receive(world, 20)["Body"], seconds(world)) == ("b", 6)


def test_lambda_gets_what_a_function_leaves_and_the_rest_of_a_group_that_it_frees(world, monkeypatch):
    began = []

    def processor(event, _):
        [record] = event["Records"]
        began.append((record["body"], seconds(world), record["eventSourceARN"][-5:]))
        world.time.advance(1)
        send(world, "b")
        delete(world, record["receiptHandle"])
        world.time.advance(100)

    monkeypatch.setattr(world.functions, "invoke", lambda name, event: event and processor(event, None))
    send(world, "a")
    receive(world)
    world.run_for(6.5)
    assert began == [("a", 5, ".fifo"), ("b", 6, ".fifo")]


def test_a_long_poll_has_the_same_chance_as_a_free_slot(world, monkeypatch):
    taken = Counter()

    def poll():
        while message := receive(world, 20):
            taken["function"] += 1
            delete(world, message["ReceiptHandle"])

    monkeypatch.setattr(world.functions, "invoke", lambda name, event: taken.update([name]))
    world.pollers.slots[world.notices] = 3
    world.spawn(poll)
    with world.pollers.running():
        for _ in range(200):
            world.time.advance(0.1)
            send(world, "a")
        world.time.advance(1)
    assert taken["function"] + taken["Processor"] == 200
    assert 35 < taken["function"] < 65
