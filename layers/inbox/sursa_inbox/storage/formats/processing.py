"""Lanes, jobs and the deployed consumers."""

from sursa_inbox.model.consumers.deployment import Deployment
from sursa_inbox.model.consumers.schedule import Schedule
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.consumers.timing import Debounce, TimerRule
from sursa_inbox.model.endpoint.scope import Location
from sursa_inbox.model.events.order import OrderKey, Position
from sursa_inbox.model.events.stored_event import CallTime, Failure, Result
from sursa_inbox.model.lanes.attempts import Absence, Attempts, Block
from sursa_inbox.model.lanes.backlog import Backlog, Burst
from sursa_inbox.model.lanes.command import Command
from sursa_inbox.model.lanes.job import Job, Task
from sursa_inbox.model.lanes.lane import Finished, Lane, Running
from sursa_inbox.model.lanes.timers import Timer, Timers
from sursa_inbox.model.mirrors.copy import Copy, Sighting
from sursa_inbox.storage.formats.format import Format, stored_as

stored_as(CallTime, "waited ran for_process events")
stored_as(Failure, "at message time")
stored_as(Result, "outcome at attempts order note rerun failures by steps time run earlier")
stored_as(Position, "at handled last unsure versions is_provisional before")
stored_as(OrderKey, "id created_at sequence version")
stored_as(Command, "id action events")
stored_as(Block, "event until latest is_debounced", reason="why")
stored_as(Absence, "since found_in")
stored_as(
    Attempts,
    "used retry_at failures absence absence_accepted put_off_at asked_at",
    total="attempts",
    absence_doubted="doubted",
)
stored_as(Location, "collection tags")
stored_as(Sighting, "read_at event_at location")
stored_as(
    Copy, "is_mirror fingerprint gone left_by_scope sighting synced_at whole asked_for read_for gone_as_of"
)
stored_as(Backlog, "start end since ready_at events bulk batch_limit burst first")
stored_as(Burst, "event began")
stored_as(Timer, "name type event due catch_up_until hold held_until")
stored_as(Timers, "listed rest_from overflows batch_wait")
stored_as(Debounce, "masks quiet max_wait unless")
stored_as(TimerRule, "name masks wait unless")
stored_as(Running, "event since last")
stored_as(Finished, "created_at result", dispatch_id="turn")
stored_as(
    Lane,
    "partition consumer late position finished backlog generation block catalog commands applied skipped copy "
    "has_forgotten_attempts timers timers_ended running cancellers offered_again_at lease_owner lease_ends version",
    attempts="trials",
)
stored_as(
    Spec,
    "name late masks timeout retry_for mirrors module interval concurrency batch_size batch_wait renamed_to "
    "fields debounces timers",
)
stored_as(Deployment, "build loaded_at specs since modules unknown previous_build renames unless_since")
stored_as(
    Schedule,
    "woken requests wake_at wake_hops has_backlog attended_at next_probe_at probes "
    "still_running last_call_at lease_owner lease_ends",
)
stored_as(
    Job,
    "id action consumer rate total fingerprint next_at started changes_only objects began_at "
    "claimed open ran parked cancelled",
)
stored_as(Task, "partition events weight mark unlisted")

LANE = Format(Lane, leave_out=frozenset({"version"}))  # that is an attribute of the row
DEPLOYMENT, SCHEDULE = Format(Deployment), Format(Schedule)
JOB, TASK = Format(Job), Format(Task)
