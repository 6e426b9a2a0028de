"""What the stack knows of its mirrors."""

from sursa_inbox.model.consumers.deployment import Deployment
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.mirrors.mirror_comparison import Consent, MirrorRecord
from sursa_inbox.model.mirrors.reader_view import ReaderView
from sursa_inbox.storage import formats, setup
from sursa_inbox.storage.comparisons import Comparisons
from sursa_inbox.storage.deployments import deployment_in
from sursa_inbox.storage.documents import Document
from sursa_inbox.storage.flags import ConsumerFlags, FlagsRow
from sursa_inbox.storage.table import Table


def has_worked(flags: ConsumerFlags, path: str) -> bool:
    return path in flags.members("paths")


class Mirrors:
    def __init__(self, table: Table, row: FlagsRow) -> None:
        self._table = table
        self._row = row
        self.view = Document(table, (setup.PARTITION, "recheck"), formats.mirrors.READER_VIEW)
        self.comparisons = Comparisons(table)

    def record(self, mirror: str) -> Document[MirrorRecord]:
        """It holds an operator's consent, so it is in the partition that consumers' code may not write."""
        return Document(self._table, (setup.PARTITION, f"mirror#{mirror}"), formats.mirrors.MIRROR_RECORD)

    def deployed(self) -> dict[str, Spec] | None:
        """None until a processor has stored the list, which that of 0.1.0 never did."""
        if (deployment := deployment_in(self._row.read())) is None:
            return None
        return {name: spec for name, spec in deployment.specs.items() if spec.mirrors}

    def consent_for(self, spec: Spec, view: ReaderView, job: str | None) -> Consent:
        assert spec.mirrors is not None
        deployed_at = (deployment_in(self._row.read()) or Deployment()).since.get(spec.name)
        return Consent(view.access_changes, spec.mirrors, deployed_at, job)

    def has_consent(self, spec: Spec, view: ReaderView | None, record: MirrorRecord | None) -> bool:
        given = record.consent if record else None
        return bool(view and given and given == self.consent_for(spec, view, given.job))

    def note_working(self, path: str) -> ConsumerFlags:
        return self._row.update({}, add={"paths": {path}})
