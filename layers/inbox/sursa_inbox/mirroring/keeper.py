"""Makes the comparisons that mirrors are owed, and hands the reads that they call for to a job."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.endpoint.access import NO_READER_KEY, NOT_CONNECTED, Access
from sursa_inbox.errors import Busy, InboxError, SecretError, SursaUnavailable
from sursa_inbox.mirroring.comparer import MirrorComparer
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.endpoint.connection import Connection
from sursa_inbox.model.endpoint.rotation import fingerprint
from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox.model.lanes.command import Action, new_id
from sursa_inbox.model.lanes.job import Job, Task
from sursa_inbox.model.mirrors.mirror_comparison import Basis, MirrorComparison, MirrorRecord
from sursa_inbox.model.mirrors.reader_view import ReaderView
from sursa_inbox.storage.comparisons import PARTS_KEPT, ListedIds
from sursa_inbox.storage.jobs import Jobs
from sursa_inbox.storage.lanes import Lanes
from sursa_inbox.storage.leases import Lease
from sursa_inbox.storage.mirrors import Mirrors
from sursa_inbox.storage.setup import Setup
from sursa_inbox.telemetry import Measure, explain, logger

LEASE = timedelta(minutes=14)  # as long as the function may run
READS_A_SECOND = 2


@dataclass(frozen=True)
class MirrorKeeper:
    setup: Setup
    mirrors: Mirrors
    lanes: Lanes
    jobs: Jobs
    access: Access
    measure: Measure

    def compare_owed(self, until: datetime) -> None:
        """The schedule's run. What is not finished by about `until` goes on in the next."""
        connection = self.setup.connection.read()
        if not (connection and connection.live):
            return
        view, specs = self.note_view(), list((self.mirrors.deployed() or {}).values())
        for number, spec in enumerate(specs):
            share = (until - clock.now()) / (len(specs) - number)  # so that a large one starves no other
            with suppress(Busy):
                if self._compare_if_owed(spec, view, clock.now() + share).is_overdue(clock.now()):
                    self.measure(AuditTrouble=1)

    def note_view(self) -> ReaderView:
        """Call this whenever the endpoint's scope or the reader key has been stored.

        Both are read after the view is. An older scope on top of a newer one would pass for a narrowing.
        """
        noted = self.mirrors.view.change(lambda found: _seen(found, self._connection(), self._key()))
        assert noted is not None
        return noted

    def note_next_key(self, key: str) -> None:
        """Call this just before a key is stored, so that it is known which narrowings the key follows."""
        self.note_view()
        self.mirrors.view.update(lambda found: replace(found, next_key=fingerprint(key)))

    def note_key_fits(self, key: str, scope: Scope) -> None:
        """Call this when an operator has given the key for the scope, and both are stored."""
        self.note_view()
        self.mirrors.view.update(lambda found: found.with_key_given_for(scope, fingerprint(key)))

    def present_view(self, connection: Connection) -> ReaderView:
        """What `note_view` would store."""
        return _seen(self.mirrors.view.read(), connection, self._key())

    def basis(self, spec: Spec, record: MirrorRecord, view: ReaderView) -> Basis:
        assert spec.mirrors is not None
        # Until its job has ended, the sync brings in what is new, at the rate that the operator chose.
        syncing = record.consent is not None and self._is_running(record.consent.job)
        return Basis(
            view.changes,
            spec.mirrors,
            spec.fields,
            self.mirrors.has_consent(spec, view, record) and not syncing,
        )

    @contextmanager
    def comparer(self, mirror: str, view: ReaderView) -> Iterator[MirrorComparer]:
        if (reader := self.access.reader(self._connection())) is None:
            raise SecretError(NO_READER_KEY)
        with closing(ListedIds()) as listed:
            yield MirrorComparer(self.lanes, reader, mirror, view, listed)

    def finish(self, mirror: str, done: MirrorComparison, tasks: Iterable[Task], rate: float) -> Job | None:
        """Start its reads. They take the place of the last comparison's, as it has found what those left."""
        row, job = self.mirrors.record(mirror), None
        if done.reads:
            job = Job(done.id, Action.SYNC, mirror, rate, done.reads, done.id, clock.now(), changes_only=True)
            self.jobs.add(job, tasks, events=job.total)
        if (earlier := (row.read() or MirrorRecord()).job) and earlier != done.id and not done.problem:
            self.jobs[earlier].update(lambda found: replace(found, started=found.total, cancelled=True))
        row.change(lambda found: (found or MirrorRecord()).finished(done, clock.now()))
        logger.info(
            "mirror_compared", consumer=mirror, listed=done.listed, reads=done.reads, reason=done.problem
        )
        return job

    def _compare_if_owed(self, spec: Spec, view: ReaderView, until: datetime) -> MirrorRecord:
        row = self.mirrors.record(spec.name)
        record = row.read() or MirrorRecord()
        basis = self.basis(spec, record, view)
        if clock.now() >= until or not record.is_owed(
            basis, clock.now(), still_reading=self._is_running(record.job)
        ):
            return record
        with Lease(row, LEASE, f"Another run is comparing {spec.label}.", record) as lease:
            try:
                self._compare(spec.name, basis, view, lease, until)
            except Busy:
                raise
            except (InboxError, *AWS_ERRORS) as error:
                reason = explain(error)
                logger.error("mirror_not_compared", consumer=spec.label, reason=reason)
                # Only after a passing failure is its cursor still good.
                if not isinstance(error, (SursaUnavailable, *AWS_ERRORS)):
                    lease.save(lambda found: replace(found, running=None))
                lease.save(lambda found: found.failed(f"Nothing was deleted. {reason}", clock.now()))
        return lease.value

    def _compare(
        self, mirror: str, basis: Basis, view: ReaderView, lease: Lease[MirrorRecord], until: datetime
    ) -> None:
        state, stored = lease.value.running, self.mirrors.comparisons
        if state is None or state.basis != basis or clock.now() - state.began_at > PARTS_KEPT / 2:
            state = MirrorComparison(new_id(Action.SYNC), basis, clock.now())
        with self.comparer(mirror, view) as comparer:
            comparer.listed.add(stored.ids(state))
            while state.stage != "done":
                if clock.now() >= until:
                    return
                step = comparer.step(state, until)
                state = replace(step.reached, parts=stored.add_parts(state, step.ids, step.tasks))
                lease.save(partial(replace, running=state))
        self.finish(mirror, state, stored.tasks(state), READS_A_SECOND)

    def _is_running(self, job: str | None) -> bool:
        """One object that keeps failing must not hold back the next comparison."""
        found = self.jobs[job].read() if job else None
        return found is not None and found.is_starting_tasks

    def _connection(self) -> Connection:
        if (connection := self.setup.connection.read()) is None:
            raise InboxError(NOT_CONNECTED)
        return connection

    def _key(self) -> str | None:
        with suppress(SecretError):  # a mirror's own read reports a malformed key
            return fingerprint(self.access.reader_key())
        return None


def _seen(view: ReaderView | None, connection: Connection, key: str | None) -> ReaderView:
    return (view or ReaderView(connection.scope, key)).after_seeing(
        connection.current_scope, key, clock.now()
    )
