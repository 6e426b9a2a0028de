"""What a handler's exception, or a batch handler's result, comes to."""

import asyncio
import json
from dataclasses import dataclass

import pytest
from pydantic import create_model

from sursa_inbox import Consumer, GiveUp, Mirror, RetryLater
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
    assert registry.attempt(Call("tasks", BODY, None, CONTEXT), None).reply == reply


def test_a_task_groups_error_is_the_error_itself():
    consumer = in_a_task_group("tasks", RetryLater(5), KeyError("title"))
    reply = Registry([consumer]).attempt(Call("tasks", BODY, None, CONTEXT), None).reply
    assert reply.message.startswith("KeyError: 'title'") and "in fail" in reply.message
    with pytest.raises(KeyError):
        run(consumer, [make_event("card.updated")])


@dataclass
class Report:
    batch_item_failures: list


ReportModel = create_model("ReportModel", batchItemFailures=list)


class Array:
    def __bool__(self):
        raise ValueError("Like numpy's, it has no truth value.")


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
        lambda event: Report([{"itemIdentifier": event.id}]),
        lambda event: ReportModel(batchItemFailures=[{"itemIdentifier": event.id}]),
        lambda event: {
            "statusCode": 200,
            "body": json.dumps({"batchItemFailures": [{"itemIdentifier": "1"}]}),
        },
        lambda event: {event.id: False},
        lambda event: {event.object_id: False},
        lambda event: {"rejected": [event.object_id]},
        lambda event: {event.object_id: "no title"}.keys(),
        lambda event: (each for each in [event]),
    ],
)
def test_failures_that_a_batch_handler_returns_fail_the_call(result):
    with pytest.raises(ConsumerError, match=r"batch\.fail"):
        run(returning(result), [make_event("card.updated")])


@pytest.mark.parametrize(
    "result",
    [
        None,
        True,
        0,
        {"batchItemFailures": []},
        {"errors": False},
        [None, "ok"],
        Report([]),
        ReportModel(batchItemFailures=[]),
        '{"errors": false}',
        "[ok]",
        create_model("Uploaded", keys=list)(keys=["cards/c1.json"]),
        {"vectors": Array()},
        {"errors": False, "items": [{"index": {"_id": "e1", "found": False}}, {"id": "7"}]},
    ],
)
def test_any_other_result_of_a_batch_handler_is_a_success(result):
    call = BatchCall("bulk", (BatchItem(BODY, None, CONTEXT),))
    assert Registry([returning(lambda _: result)]).attempt(call, None).reply == Done()


def test_a_frozen_exception_reaches_the_caller_as_itself():
    @dataclass(frozen=True)
    class Refused(Exception):
        status: int

    def handle(event, context):
        raise Refused(402)

    (app := Consumer("app", late="skip")).on("*")(handle)
    with pytest.raises(Refused):
        run(app, [make_event("card.updated")])


@pytest.mark.parametrize(
    "result",
    [
        lambda event: {event.id: "no title"},
        lambda event: {"retry": [event.id]},
        lambda event: {"statusCode": 200, "body": {"batchItemFailures": [{"itemIdentifier": event.id}]}},
        lambda event: [event.object_id],
        lambda event: [True, False],
    ],
    ids=["by id", "under another name", "nested", "object ids", "a flag each"],
)
def test_other_returned_failures_fail_the_call(result):
    (bulk := Consumer("bulk", late="skip")).batch("*")(lambda batch: result(batch[0][0]))
    with pytest.raises(ConsumerError, match=r"batch\.fail"):
        run(bulk, [make_event("card.updated")])


def test_a_mirror_that_returns_the_ids_that_failed_fails_the_call():
    (mirror := Mirror("copy", "card")).sync_batch()(lambda objects: list(objects))
    with pytest.raises(ConsumerError, match="must raise"):
        run(mirror, [make_event("card.updated", "c1")], objects={"c1": {"title": "Refunds"}})


def test_a_card_whose_id_has_the_word_error_is_no_failure():
    (mirror := Mirror("copy", "card")).sync_batch()(lambda objects: dict.fromkeys(objects, "written"))
    [ran] = run(mirror, [make_event("card.updated", "error-codes")], objects={"error-codes": {"title": "x"}})
    assert ran.outcome == "done"
