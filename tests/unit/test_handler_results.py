"""What a handler's exception, or a batch handler's result, comes to."""

import asyncio

import pytest

from sursa_inbox import Consumer, GiveUp, RetryLater
from sursa_inbox.consumers.calls import BatchCall, BatchItem, Call, Done, GaveUp, Later
from sursa_inbox.consumers.registry import Registry
from sursa_inbox.errors import ConsumerError
from sursa_inbox.testing import make_event, run
from tests.support.real_processes import BODY, CONTEXT


def in_a_task_group(name, *errors):
    consumer = Consumer(name, late="skip")

    async def fail(error):
        raise error

    @consumer.on("*")
    async def handle(event, context):
        async with asyncio.TaskGroup() as outer, asyncio.TaskGroup() as inner:
            outer.create_task(asyncio.Event().wait())
            for error in errors:
                inner.create_task(fail(error))

    return consumer


@pytest.mark.parametrize(
    ("errors", "reply"),
    [
        ([GiveUp("no")], GaveUp("no")),
        ([RetryLater(5), RetryLater(60, whole_consumer=True)], Later(60, True)),
        ([OSError(), GiveUp("no")], GaveUp("no")),
    ],
)
def test_a_task_of_a_group_may_give_up_or_ask_for_a_wait(errors, reply):
    registry = Registry([in_a_task_group("tasks", *errors)])
    assert registry.attempt(Call("tasks", BODY, None, CONTEXT, 30), None).reply == reply


def test_a_task_groups_error_is_the_error_itself():
    consumer = in_a_task_group("tasks", RetryLater(5), KeyError("title"))
    reply = Registry([consumer]).attempt(Call("tasks", BODY, None, CONTEXT, 30), None).reply
    assert reply.message.startswith("KeyError: 'title'") and "in fail" in reply.message
    with pytest.raises(KeyError):
        run(consumer, [make_event("card.updated")])


def returning(result):
    consumer = Consumer("bulk", late="skip")
    consumer.batch("*")(lambda batch: result(batch[0][0]))
    return consumer


@pytest.mark.parametrize(
    "result",
    [
        lambda event: {"batchItemFailures": [{"itemIdentifier": event.id}]},
        lambda event: {"Successful": [], "Failed": [{"Id": "1"}]},
        lambda event: {"took": 3, "errors": True},
        lambda event: {event.id: OSError()},
        lambda event: [None, OSError()],
        lambda event: [(event, "no")],
        lambda event: [event.id],
        lambda event: False,
    ],
)
def test_failures_that_a_batch_handler_returns_fail_the_call(result):
    with pytest.raises(ConsumerError, match=r"batch\.fail"):
        run(returning(result), [make_event("card.updated")])


@pytest.mark.parametrize(
    "result", [None, True, 0, {"batchItemFailures": []}, {"errors": False}, [None, "ok"]]
)
def test_any_other_result_of_a_batch_handler_is_a_success(result):
    call = BatchCall("bulk", (BatchItem(BODY, None, CONTEXT),), 30)
    assert Registry([returning(lambda _: result)]).attempt(call, None).reply == Done()
