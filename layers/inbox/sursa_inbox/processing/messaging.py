"""The processor's own use of its two queues."""

from collections.abc import Iterable
from dataclasses import replace

from sursa_inbox.aws.queue import ProcessorQueue
from sursa_inbox.model.messages import Notice, Received, Slot, WakeUp
from sursa_inbox.processing.invocation import Invocation
from sursa_inbox.scheduler.instructions import Delete, Receive
from sursa_inbox.scheduler.news import MessagesCame, MessagesDeleted, News


def receive(invocation: Invocation, told: Receive) -> list[News]:
    return [MessagesCame(_queue(invocation, told.slot).receive(told.seconds), polled=True)]


def delete(invocation: Invocation, told: Delete) -> list[News]:
    _queue(invocation, told.slot).delete(told.receipts)
    return [MessagesDeleted()]


def send(invocation: Invocation, message: Notice | WakeUp) -> None:
    if invocation.can_hop:
        invocation.inbox.wake_queue.send(message)


def forward(invocation: Invocation, received: Iterable[Received]) -> None:
    """The hops go on from the message's, or two outdated invocations could pass it back and forth."""
    messages = (each.message for each in received if each.message)
    invocation.inbox.queue.send_all(
        replace(each, hops=max(each.hops, invocation.hops) + 1) for each in messages
    )


def _queue(invocation: Invocation, slot: Slot) -> ProcessorQueue:
    return invocation.inbox.queue if slot is Slot.NOTICES else invocation.inbox.wake_queue
