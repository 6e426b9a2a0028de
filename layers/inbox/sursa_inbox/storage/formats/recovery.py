"""How far the feed has been read, the receipts, and what may be lost."""

from sursa_inbox.model.recovery.comparison import Comparison, Span
from sursa_inbox.model.recovery.coverage import BlindSpan, Coverage, Period
from sursa_inbox.model.recovery.findings import Finding
from sursa_inbox.model.recovery.loss import Acceptance, Loss
from sursa_inbox.model.recovery.paging import Bookmark, Trail
from sursa_inbox.model.recovery.receipt import Daily, Pass, Receipt
from sursa_inbox.model.recovery.ties import Instant, Sibling
from sursa_inbox.model.recovery.window import Gap, Progress, Window
from sursa_inbox.storage.formats.format import Format, stored_as

stored_as(Gap, "start end")
stored_as(BlindSpan, "start end reason withheld")
stored_as(Period, "start end endpoint_id scopes after")
stored_as(Coverage, "periods looks ended changes final_until")
stored_as(Trail, "pages landmark")
stored_as(Sibling, "object event_id recovered")
stored_as(Instant, "at siblings")
stored_as(Bookmark, "endpoint_id at cursor")
stored_as(
    Window,
    "number start end cursor counts listed last_listed newest_first rechecks failed_types whole "
    "reads_failed by_operator trusted_from trusted_until trail instant second_reading",
)
stored_as(
    Progress,
    "began checkpoint window finished gap problem not_before lease_ends "
    "coverage unchecked bookmarks redeliveries failing_since watched_from unattended attended_until",
    lease_owner="holder",
)
stored_as(Finding, "kind id type created_at fails consumers noted")
stored_as(Receipt, "day checked_at digests counts findings failing noted")
stored_as(Span, "start end")
stored_as(Comparison, "spans arrivals stage cursor trail changes")
stored_as(Pass, "start end stage cursor digests days comparison drafts recover_from again trail changes")
stored_as(Daily, "through running alarming lease_owner lease_ends")
stored_as(Loss, "id type created_at partition reason")
stored_as(Acceptance, "id at who reason span events")

LOSS, ACCEPTANCE = Format(Loss), Format(Acceptance)
RECEIPT, DAILY = Format(Receipt), Format(Daily)
