"""Jobs and their tasks. A job's row is written last, so an interrupted plan never starts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

from sursa_inbox import clock
from sursa_inbox.model.keys import digest
from sursa_inbox.model.lanes.command import Action, new_id
from sursa_inbox.model.lanes.job import Job, Task
from sursa_inbox.storage import formats
from sursa_inbox.storage.documents import Document
from sursa_inbox.storage.table import Table

PARTITION = "jobs"
ENDED = "!ended"  # sorts before the rows of its tasks
BYTES_PER_ROW = 30_000
KEPT_AFTER_PLANNED_END = timedelta(days=90)


class Jobs:
    def __init__(self, table: Table) -> None:
        self._table = table

    def __getitem__(self, job_id: str) -> Document[Job]:
        """A job that has ended has no row. One that is cancelled keeps it until it is ended."""
        return Document(self._table, (PARTITION, job_id), formats.processing.JOB)

    def running(self) -> list[Job]:
        return [
            formats.processing.JOB.load(item["document"])
            for item in self._table.query("#pk = :pk", pk=PARTITION)
        ]

    def submit(self, action: Action, consumer: str, tasks: Sequence[Task], rate: float) -> Job:
        """Store a job, unless the same one is still starting its tasks. One that has started them all is ended."""
        fingerprint = digest(repr((action, consumer, list(tasks))))[:16]
        for same in (job for job in self.running() if job.fingerprint == fingerprint and not job.cancelled):
            if same.is_starting_tasks:
                return same
            self.end(same)
        objects = len({task.partition for task in tasks})
        job = Job(
            new_id(action), action, consumer, rate, len(tasks), fingerprint, clock.now(), objects=objects
        )
        self.add(job, tasks, events=sum(task.weight for task in tasks))
        return job

    def add(self, job: Job, tasks: Iterable[Task], events: int) -> None:
        span = timedelta(seconds=events / job.rate) + KEPT_AFTER_PLANNED_END
        shared = {"pk": f"job#{job.id}", "expires_at": int((clock.now() + span).timestamp())}
        lines: list[str] = []
        size = 0
        for number, task in enumerate(tasks, 1):
            lines.append(formats.processing.TASK.dump(task))
            size += len(lines[-1])
            if size >= BYTES_PER_ROW or number == job.total:
                self._table.put(shared | {"sk": f"{number:09}", "tasks": lines})
                lines, size = [], 0
        self[job.id].change(lambda _: replace(job, began_at=clock.now()))

    def end(self, job: Job) -> bool:
        """False if it has changed since it was read. Its counts are kept, for whoever asks what became of it."""
        expiry = int((clock.now() + KEPT_AFTER_PLANNED_END).timestamp())
        row = {"pk": f"job#{job.id}", "sk": ENDED, "expires_at": expiry}
        self._table.put(row | {"document": formats.processing.JOB.dump(job)})
        return self[job.id].change(lambda found: None if found == job else found) is None

    def ended(self, job_id: str) -> Job | None:
        """Ask this only of one that is not running."""
        item = self._table.get((f"job#{job_id}", ENDED))
        return formats.processing.JOB.load(item["document"]) if item else None

    def remaining(self, job: Job) -> Iterator[tuple[int, Task]]:
        """The tasks that have not started, numbered from 1."""
        later = "#pk = :pk AND #sk > :started"
        for item in self._table.query(later, page=1, pk=f"job#{job.id}", started=f"{job.started:09}"):
            for number, line in enumerate(item["tasks"], int(item["sk"]) - len(item["tasks"]) + 1):
                if number > job.started:
                    yield number, formats.processing.TASK.load(line)
