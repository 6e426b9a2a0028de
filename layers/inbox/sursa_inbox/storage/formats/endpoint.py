"""The endpoint, its rotation, and what operators have changed."""

from sursa_inbox.model.action_record import ActionRecord
from sursa_inbox.model.endpoint.connection import Connection, Endpoint, Move
from sursa_inbox.model.endpoint.rotation import Attempt, Retirement, Rotated, Rotation
from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox.model.recovery.expected_event import ExpectedEvent
from sursa_inbox.storage.formats.format import Format, stored_as

stored_as(Scope, "events collections tags admin data_profile thin")
stored_as(Endpoint, "id url status scope description")
stored_as(
    Connection,
    "endpoint_id url scope connected_at paths admin_key_in_aws tested seen trouble pending ended seen_at "
    "org_id admin_key_digest replaced_secrets move",
)
stored_as(Move, "url token old_endpoint_id")
stored_as(ExpectedEvent, "name start end event_id")
stored_as(Retirement, "fingerprints wait_seconds")
stored_as(Attempt, "execution key overlap_hours newest_before")
stored_as(Rotated, "execution at retirement")
stored_as(Rotation, "attempt last", lease_owner="holder", lease_ends="lock_ends")
stored_as(ActionRecord, "id at who face what summary reason consumer events counts work outcome")

CONNECTION, ROTATION = Format(Connection), Format(Rotation)
ACTION_RECORD, EXPECTED_EVENT = Format(ActionRecord), Format(ExpectedEvent)
