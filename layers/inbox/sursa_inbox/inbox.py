"""One stack's resources. `wiring` gives each use case those that it needs."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import timedelta
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

from sursa_inbox.aws.clients import Clients
from sursa_inbox.aws.queue import Queue
from sursa_inbox.aws.secrets import CachedSecret, Secret
from sursa_inbox.aws.wake_queue import WakeQueue
from sursa_inbox.errors import InboxError
from sursa_inbox.storage.consumer_states import ConsumerStates
from sursa_inbox.storage.due_index import DueIndex
from sursa_inbox.storage.events import Events
from sursa_inbox.storage.flags import FlagsRow
from sursa_inbox.storage.history import History
from sursa_inbox.storage.objects import Objects
from sursa_inbox.storage.pauses import Pauses
from sursa_inbox.storage.steps import Steps
from sursa_inbox.storage.table import Table
from sursa_inbox.telemetry import Measure, measure

if TYPE_CHECKING:
    from sursa_inbox.storage.deployments import Deployments
    from sursa_inbox.storage.jobs import Jobs
    from sursa_inbox.storage.lanes import Lanes
    from sursa_inbox.storage.mirrors import Mirrors
    from sursa_inbox.storage.receipts import Receipts
    from sursa_inbox.storage.setup import Setup
    from sursa_inbox.storage.work_index import WorkIndex


@dataclass(frozen=True)
class Resources:
    """Names that CloudFormation fills in. pydantic would slow the receiver's cold start."""

    stack: str
    table: str
    queue: str
    bucket: str
    signing_secret: str
    retention_days: str
    admin_key: str
    reader_key: str
    sursa_url: str
    wake_queue: str
    alarm_topic: str = ""  # only the sweeper is given it

    @classmethod
    def from_variables(cls, variables: Mapping[str, str]) -> Self:
        variables = {"INBOX_ALARM_TOPIC": "", **variables}
        try:
            return cls(*(variables[f"INBOX_{field.name.upper()}"] for field in fields(cls)))
        except KeyError as missing:
            raise InboxError(f"The variable {missing} is not set. See Globals in template.yaml.") from None


class Inbox:
    def __init__(self, resources: Resources, clients: Clients) -> None:
        self.resources = resources
        self.clients = clients
        self.retention = timedelta(days=float(resources.retention_days))
        self.table = Table(clients, resources.table)
        self.events = Events(self.table, clients, resources.bucket, self.retention)
        self.history = History(self.table)
        self.due_index = DueIndex(self.table)
        self.flags = FlagsRow(self.table)
        self.pauses = Pauses(self.flags)
        self.consumer_states = ConsumerStates(self.flags)
        self.objects = Objects(self.table)
        self.steps = Steps(self.table)
        self.measure: Measure = partial(measure, resources.stack)
        self.queue = Queue(clients, resources.queue)
        self.wake_queue = WakeQueue(clients, resources.wake_queue)
        self.signing_secret = Secret(clients, resources.signing_secret)
        self.cached_signing_secret = CachedSecret(self.signing_secret)
        self.admin_key = Secret(clients, resources.admin_key)
        self.reader_key = Secret(clients, resources.reader_key)
        self.cached_reader_key = CachedSecret(self.reader_key)

    @classmethod
    def from_environment(cls, *, short_timeouts: bool = False) -> Self:
        return cls(Resources.from_variables(os.environ), Clients(short_timeouts=short_timeouts))

    # These need pydantic, which the receiver does without.

    @cached_property
    def setup(self) -> "Setup":
        from sursa_inbox.storage.setup import Setup

        return Setup(self.table)

    @cached_property
    def receipts(self) -> "Receipts":
        from sursa_inbox.storage.receipts import Receipts

        return Receipts(self.table)

    @cached_property
    def jobs(self) -> "Jobs":
        from sursa_inbox.storage.jobs import Jobs

        return Jobs(self.table)

    @cached_property
    def lanes(self) -> "Lanes":
        from sursa_inbox.storage.lanes import Lanes

        return Lanes(self.table)

    @cached_property
    def work_index(self) -> "WorkIndex":
        from sursa_inbox.storage.work_index import WorkIndex

        return WorkIndex(self.due_index)

    @cached_property
    def deployments(self) -> "Deployments":
        from sursa_inbox.storage.deployments import Deployments

        return Deployments(self.flags)

    @cached_property
    def mirrors(self) -> "Mirrors":
        from sursa_inbox.storage.mirrors import Mirrors

        return Mirrors(self.table, self.flags)
