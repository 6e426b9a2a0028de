"""Running the checks in `doctor/`, against a stack or against a folder of consumers."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from sursa_inbox.aws.clients import AWS_ERRORS, advice
from sursa_inbox.consumers.pool import ProcessPool
from sursa_inbox.errors import InboxError
from sursa_inbox_tools.doctor.consumers import check_consumers, passed_over_note
from sursa_inbox_tools.doctor.findings import Finding
from sursa_inbox_tools.doctor.stack import check_stack
from sursa_inbox_tools.project import CONSUMERS, find_project
from sursa_inbox_tools.samconfig import SamConfig
from sursa_inbox_tools.stack_lookup import Stack


def online(find_stack: Callable[[], Stack]) -> Iterator[Finding]:
    try:
        yield from check_stack(find_stack())
    except (InboxError, *AWS_ERRORS) as error:
        yield Finding("fail", "stack", f"{error} {advice(error)}".strip())


def offline(folder: Path | None, environment: str) -> Iterator[Finding]:
    if folder is None:
        if (project := find_project()) is None:
            raise InboxError("There is no project here. Run this in its folder, or give --consumers DIR.")
        folder = project / CONSUMERS
    config = SamConfig(environment)
    scope = config.scope()
    with closing(ProcessPool(folder)) as pool:
        catalog = pool.catalog(complete=True)
    yield from check_consumers(catalog, scope)
    if note := passed_over_note(folder):
        yield Finding("skip", "files", note)
    if scope is None:
        yield Finding("skip", "scope", f"{config.name} has none until `connect` writes it")
