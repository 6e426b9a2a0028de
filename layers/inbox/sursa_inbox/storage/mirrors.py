"""What the processor has learnt for mirrors: which are deployed, and which object paths have worked."""

from sursa_inbox.storage.flags import ConsumerFlags, FlagsRow


def has_worked(flags: ConsumerFlags, path: str) -> bool:
    return path in flags.members("paths")


def deployed_in(flags: ConsumerFlags) -> frozenset[str] | None:
    """None until a processor of this version has run."""
    return frozenset(flags.item["mirrors"]) if "mirrors" in flags.item else None


class Mirrors:
    def __init__(self, row: FlagsRow) -> None:
        self._row = row

    def deployed(self) -> frozenset[str] | None:
        return deployed_in(self._row.read())

    def note_deployed(self, names: frozenset[str]) -> None:
        self._row.update({"mirrors": sorted(names)})

    def note_working(self, path: str) -> ConsumerFlags:
        return self._row.update({}, add={"paths": {path}})
