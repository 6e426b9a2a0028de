"""Gives each use case the parts of a stack that it needs. The receiver, which must start fast, does its own."""

from sursa_inbox.aws.topic import Topic
from sursa_inbox.endpoint.access import Access
from sursa_inbox.endpoint.rotate import Rotator
from sursa_inbox.inbox import Inbox
from sursa_inbox.mirroring.keeper import MirrorKeeper
from sursa_inbox.mirroring.unsent import MirrorWatch
from sursa_inbox.recovery.audit import Auditor
from sursa_inbox.recovery.daily import DailyPass
from sursa_inbox.recovery.ledger import Ledger
from sursa_inbox.recovery.reconcile import Reconciler
from sursa_inbox.storage.expiry import Expiry
from sursa_inbox.storage.losses import Losses
from sursa_inbox.storage.recent_calls import RecentCalls
from sursa_inbox.sweeping.alerts import Alerts
from sursa_inbox.sweeping.jobs import JobRunner
from sursa_inbox.sweeping.metrics import Backlogs
from sursa_inbox.sweeping.sweep import Sweeper


def access(inbox: Inbox, own_admin_key: str = "", own_reader_key: str = "") -> Access:
    return Access(inbox.resources.sursa_url, inbox.admin_key, inbox.reader_key, own_admin_key, own_reader_key)


def rotator(inbox: Inbox, keys: Access | None = None) -> Rotator:
    return Rotator(inbox.setup, inbox.signing_secret, keys or access(inbox))


def reconciler(inbox: Inbox, keys: Access | None = None) -> Reconciler:
    return Reconciler(
        inbox.setup,
        inbox.events,
        inbox.due_index,
        inbox.queue,
        inbox.signing_secret,
        keys or access(inbox),
        inbox.measure,
        inbox.objects,
        mirror_watch(inbox),
        ledger(inbox),
        mirror_keeper(inbox).note_view,
    )


def ledger(inbox: Inbox) -> Ledger:
    return Ledger(Losses(inbox.table), inbox.history)


def mirror_watch(inbox: Inbox) -> MirrorWatch:
    return MirrorWatch(inbox.objects, inbox.lanes, inbox.events, inbox.mirrors, inbox.queue)


def mirror_keeper(inbox: Inbox) -> MirrorKeeper:
    return MirrorKeeper(inbox.setup, inbox.mirrors, inbox.lanes, inbox.jobs, access(inbox), inbox.measure)


def auditor(inbox: Inbox, keys: Access | None = None) -> Auditor:
    return Auditor(inbox.setup, inbox.events, inbox.history, keys or access(inbox), ledger(inbox))


def daily_pass(inbox: Inbox) -> DailyPass:
    return DailyPass(
        inbox.setup,
        inbox.receipts,
        inbox.due_index,
        inbox.mirrors,
        auditor(inbox),
        reconciler(inbox),
        inbox.measure,
    )


def job_runner(inbox: Inbox) -> JobRunner:
    return JobRunner(
        inbox.jobs, inbox.lanes, inbox.events, inbox.history, inbox.flags, inbox.queue, inbox.wake_queue
    )


def recent_calls(inbox: Inbox) -> RecentCalls:
    return RecentCalls(inbox.history, inbox.due_index, inbox.retention)


def sweeper(inbox: Inbox) -> Sweeper:
    topic = inbox.resources.alarm_topic
    return Sweeper(
        inbox.due_index,
        inbox.work_index,
        inbox.events,
        Expiry(inbox.table, inbox.due_index, inbox.events),
        inbox.lanes,
        inbox.steps,
        inbox.flags,
        inbox.queue,
        inbox.wake_queue,
        inbox.setup,
        job_runner(inbox),
        inbox.measure,
        Backlogs(inbox.work_index, inbox.lanes, inbox.table),
        recent_calls(inbox),
        Alerts(inbox.table, Topic(inbox.clients, topic), inbox.resources.stack) if topic else None,
    )
