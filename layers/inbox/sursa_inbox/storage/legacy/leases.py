"""Leaves a row alone while the version before an upgrade holds its lease.

That code refuses the present format. It could neither renew its lease nor record its result, so its call would
be stopped and made again.
"""

from sursa_inbox import clock
from sursa_inbox.errors import Busy
from sursa_inbox.model.lease import Leasable
from sursa_inbox.storage.table import FORMAT, UNCHANGED_SINCE_READ, ConditionFailed, Item, Table

IN_THIS_FORMAT = "#format = :format"


def replace_unless_in_old_use(table: Table, item: Item, found: object, read: str, version: str) -> None:
    """As `Table.replace`, where `found` is the document that was read."""
    if not (read and isinstance(found, Leasable) and found.is_leased(clock.now())):
        table.replace(item, read, version)
        return
    condition = f"{UNCHANGED_SINCE_READ} AND {IN_THIS_FORMAT}"
    try:
        table.put(item | {"version": version}, condition, read=read, version=version, format=FORMAT)
    except ConditionFailed as failure:
        if failure.found and failure.found["version"] == read:
            raise Busy(
                "The version before the upgrade is still at work here. It ends within 15 minutes; try again then."
            ) from None
        raise
