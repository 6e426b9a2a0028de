"""The stored name of every field of the rows that are JSON documents.

A field can be renamed in the code freely, but its stored name, on the right, never changes.
"""

from dataclasses import fields
from typing import Any, Generic, TypeVar

from pydantic import ConfigDict, TypeAdapter, with_config

from sursa_inbox.model.absence import Recheck, Sighting
from sursa_inbox.model.action_record import ActionRecord
from sursa_inbox.model.command import Command
from sursa_inbox.model.comparison import Comparison, Span
from sursa_inbox.model.connection import Connection, Endpoint
from sursa_inbox.model.coverage import BlindSpan, LivePeriod
from sursa_inbox.model.deployment import Deployment
from sursa_inbox.model.findings import Finding
from sursa_inbox.model.job import Job, Task
from sursa_inbox.model.lane import Attempts, Block, Finished, Lane
from sursa_inbox.model.migration import Migration
from sursa_inbox.model.order import OrderKey, Position
from sursa_inbox.model.paging import Bookmark, Trail
from sursa_inbox.model.receipt import Daily, Pass, Receipt
from sursa_inbox.model.rotation import Attempt, Retirement, Rotated, Rotation
from sursa_inbox.model.schedule import Schedule
from sursa_inbox.model.scope import Location, Scope
from sursa_inbox.model.spec import Spec
from sursa_inbox.model.stored_event import Failure, Result
from sursa_inbox.model.ties import Instant, Sibling
from sursa_inbox.model.window import Gap, Progress, Window

T = TypeVar("T")


def _stored_as(kind: type[Any], unchanged: str, **renamed: str) -> None:
    """`unchanged` lists the fields that are stored under their own names."""
    names = {name: name for name in unchanged.split()} | renamed
    if differing := set(names) ^ {field.name for field in fields(kind)}:
        raise TypeError(f"Give {kind.__name__}.{min(differing)} its stored name in {__name__}.")
    with_config(ConfigDict(alias_generator=names.__getitem__, defer_build=True))(kind)


_stored_as(Failure, "at message")
_stored_as(Result, "outcome at attempts order note rerun failures")
_stored_as(Position, "at handled last unsure")
_stored_as(OrderKey, "id created_at sequence")
_stored_as(Command, "id action events")
_stored_as(Block, "event until", reason="why")
_stored_as(
    Attempts,
    "used retry_at failures absent_since absence_accepted found_outside put_off_at",
    total="attempts",
    absence_doubted="doubted",
)
_stored_as(Location, "collection tags")
_stored_as(Sighting, "read_at event_at location")
_stored_as(Finished, "created_at result", dispatch_id="turn")
_stored_as(
    Lane,
    "partition consumer late position finished backlog_from stuck_since block catalog commands applied "
    "skipped mirror gone sighting synced_at backlog_to generation ready_at bulk queued batch_limit "
    "found_outside lease_owner lease_ends version",
    attempts="trials",
)

_stored_as(
    Spec,
    "name late masks timeout retry_for mirrors module interval concurrency batch_size batch_wait renamed_to",
)
_stored_as(Deployment, "build loaded_at specs since modules unknown previous_build renames")
_stored_as(
    Schedule, "woken requests wake_at next_probe_at probes still_running last_call_at lease_owner lease_ends"
)

_stored_as(Job, "id action consumer rate total fingerprint next_at started")
_stored_as(Task, "partition events weight")

_stored_as(Scope, "events collections tags admin data_profile thin")
_stored_as(Endpoint, "id url status scope description")
_stored_as(
    Connection,
    "endpoint_id url scope connected_at paths admin_key_in_aws tested seen trouble pending ended seen_at "
    "org_id admin_key_digest",
)
_stored_as(Recheck, "at scope narrowed_at owed key outdated_key")
_stored_as(Migration, "not_before cursor done")
_stored_as(Gap, "start end")
_stored_as(BlindSpan, "start end reason withheld")
_stored_as(LivePeriod, "start end scope")
_stored_as(Trail, "pages landmark")
_stored_as(Sibling, "object event_id recovered")
_stored_as(Instant, "at siblings")
_stored_as(Bookmark, "endpoint_id at cursor")
_stored_as(
    Window,
    "number start end cursor counts listed last_listed newest_first rechecks failed_types whole "
    "reads_failed by_operator trusted_from trusted_until trail instant second_reading",
)
_stored_as(
    Progress,
    "began checkpoint window finished gap problem not_before lease_ends "
    "blind_spans live_periods bookmarks redeliveries failing_since watched_from look_failed",
    lease_owner="holder",
)
_stored_as(Retirement, "fingerprints wait_seconds")
_stored_as(Attempt, "execution key overlap_hours newest_before")
_stored_as(Rotated, "execution at retirement")
_stored_as(Rotation, "attempt last", lease_owner="holder", lease_ends="lock_ends")

_stored_as(Finding, "kind id type created_at fails consumers")
_stored_as(Receipt, "day checked_at digests counts findings failing")
_stored_as(Span, "start end")
_stored_as(Comparison, "spans arrivals stage cursor trail")
_stored_as(Pass, "start end stage cursor digests days comparison drafts recover_from again trail")
_stored_as(Daily, "through running alarming lease_owner lease_ends")

_stored_as(ActionRecord, "id at who face what summary reason consumer events counts work outcome")


class Format(Generic[T]):
    """Turns one kind of document into its stored text, and back."""

    def __init__(self, kind: type[T], *, leave_out: frozenset[str] = frozenset()) -> None:
        self._adapter = TypeAdapter(kind)
        self._leave_out = set(leave_out)

    def dump(self, value: T) -> str:
        return self._adapter.dump_json(
            value, by_alias=True, exclude_defaults=True, exclude=self._leave_out
        ).decode()

    def load(self, text: str) -> T:
        return self._adapter.validate_json(text)


LANE = Format(Lane, leave_out=frozenset({"version"}))  # that is an attribute of the row
RECHECK, MIGRATION = Format(Recheck), Format(Migration)
DEPLOYMENT, SCHEDULE = Format(Deployment), Format(Schedule)
JOB, TASK = Format(Job), Format(Task)
CONNECTION, PROGRESS, ROTATION = Format(Connection), Format(Progress), Format(Rotation)
RECEIPT, DAILY = Format(Receipt), Format(Daily)
ACTION_RECORD = Format(ActionRecord)
