"""What mirrors are compared with, and their comparisons."""

from sursa_inbox.model.mirrors.mirror_comparison import Basis, Consent, MirrorComparison, MirrorRecord
from sursa_inbox.model.mirrors.reader_view import ReaderView
from sursa_inbox.storage.formats.format import Format, stored_as

stored_as(
    ReaderView,
    "scope key changes access_changes narrowed_at outdated_key former_rights next_key key_collections",
)
stored_as(Basis, "changes object_type fields adds")
stored_as(MirrorComparison, "id basis began_at method stage cursor trail listed found parts")
stored_as(Consent, "access_changes object_type deployed_at job")
stored_as(MirrorRecord, "consent running last job problem failing_since lease_owner lease_ends")

READER_VIEW, MIRROR_RECORD = Format(ReaderView), Format(MirrorRecord)
