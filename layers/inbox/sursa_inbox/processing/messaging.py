"""The processor's own use of its two queues."""

from dataclasses import replace

from sursa_inbox.aws.queue import ProcessorQueue
from sursa_inbox.model.messages import Notice, Slot, WakeUp
from sursa_inbox.processing.invocation import Invocation
from sursa_inbox.scheduler.instructions import Delete, Forward, Receive
from sursa_inbox.scheduler.news import MessagesCame, MessagesDeleted, News


def receive(invocation: Invocation, told: Receive) -> list[News]:
    return [MessagesCame(_queue(invocation, told.slot).receive(told.seconds), polled=True)]


def delete(invocation: Invocation, told: Delete) -> list[News]:
    _queue(invocation, told.slot).delete(told.receipts)
    return [MessagesDeleted()]


def send(invocation: Invocation, message: Notice | WakeUp) -> None:
    if invocation.can_hop:
        invocation.inbox.wake_queue.send(message)


def forward(invocation: Invocation, told: Forward) -> None:
    messages = (replace(each.message, hops=invocation.hops + 1) for each in told.messages if each.message)
    _queue(invocation, told.to).send_all(messages)


def _queue(invocation: Invocation, slot: Slot) -> ProcessorQueue:
    return invocation.inbox.queue if slot is Slot.NOTICES else invocation.inbox.wake_queue
