"""What the processor has learnt for mirrors: which are deployed, and which object paths have worked."""

from sursa_inbox.storage.deployments import deployment_in
from sursa_inbox.storage.flags import ConsumerFlags, FlagsRow


def has_worked(flags: ConsumerFlags, path: str) -> bool:
    return path in flags.members("paths")


class Mirrors:
    def __init__(self, row: FlagsRow) -> None:
        self._row = row

    def deployed(self) -> frozenset[str] | None:
        """None until a processor of this version has run."""
        if (deployment := deployment_in(self._row.read())) is None:
            return None
        return frozenset(name for name, spec in deployment.specs.items() if spec.mirrors)

    def note_working(self, path: str) -> ConsumerFlags:
        return self._row.update({}, add={"paths": {path}})
