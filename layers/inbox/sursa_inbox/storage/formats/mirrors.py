"""What mirrors are compared with."""

from sursa_inbox.model.absence import Recheck
from sursa_inbox.storage.formats.format import Format, stored_as

stored_as(Recheck, "at scope narrowed_at owed key outdated_key")

RECHECK = Format(Recheck)
