"""One invocation of the processor.

Every message counts as used, even after an error. What is unfinished has a due time, and the sweeper comes back
within minutes, whereas a notice left on the queue would block its object for the visibility timeout.
"""

from collections.abc import Sequence
from datetime import datetime
from random import Random, random

from sursa_inbox.consumers.calls import Catalog, Processes
from sursa_inbox.consumers.memory import function_memory
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.messages import Received, Slot
from sursa_inbox.processing.invocation import Invocation
from sursa_inbox.processing.loop import Loop
from sursa_inbox.scheduler.news import MessagesCame
from sursa_inbox.scheduler.scheduler import Scheduler
from sursa_inbox.scheduler.tuning import DEFAULT_MEMORY
from sursa_inbox.telemetry import logger


def process(
    inbox: Inbox,
    processes: Processes,
    messages: Sequence[Received],
    deadline: datetime,
    *,
    slot: Slot | None,
) -> None:
    """`slot` is None if no queue has invoked it."""
    hops = max((each.message.hops for each in messages if each.message), default=0)
    invocation = Invocation(inbox, processes, deadline, hops)
    catalog = processes.catalog()
    for module, failure in catalog.broken.items():
        logger.error("import_failed", consumer_module=module, cause=failure.cause)
    if catalog.broken:
        inbox.measure(ImportFailures=len(catalog.broken))
    scheduler = Scheduler(
        invocation.began,
        deadline,
        Random(random()),
        slot=slot,
        hops=hops,
        memory=function_memory() or DEFAULT_MEMORY,
        importing=bool(catalog.loading),
    )
    Loop(invocation, scheduler).run(MessagesCame(tuple(messages)))


def describe(inbox: Inbox, processes: Processes, deadline: datetime) -> Catalog:
    """The consumers that are deployed. Asking makes a new one known, even if no event has come yet."""
    invocation = Invocation(inbox, processes, deadline)
    catalog = processes.catalog(complete=True)
    invocation.read_flags()
    return catalog.printable()
