"""Work through a batch of notices."""

from collections.abc import Iterable
from datetime import datetime

from sursa_inbox import clock
from sursa_inbox.consumers.calls import Handlers
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.keys import object_name
from sursa_inbox.processing.budget import SHARE, Budget
from sursa_inbox.processing.object_pass import ObjectPass
from sursa_inbox.telemetry import cause, logger


def process(inbox: Inbox, handlers: Handlers, partitions: Iterable[str], deadline: datetime) -> None:
    """Make one pass over each object.

    Every notice counts as used, even after an error. What is unfinished has a due time, and the sweeper comes
    back within minutes, whereas a notice left on the queue would block its object for the visibility timeout.
    """
    catalog = handlers.catalog()
    for module, failure in catalog.broken.items():
        logger.error("import_failed", consumer_module=module, cause=failure.cause)
    if catalog.broken:
        inbox.measure(ImportFailures=len(catalog.broken))

    budget = Budget(deadline)
    objects = list(dict.fromkeys(partitions))
    for partition in objects:
        until = budget.ends if partition == objects[-1] else min(budget.ends, clock.now() + SHARE)
        try:
            ObjectPass(inbox, handlers, catalog, budget, partition).run(until)
        except Exception as error:
            logger.error("visit_failed", object=object_name(partition), cause=cause(error))
            inbox.measure(ProcessorErrors=1)
