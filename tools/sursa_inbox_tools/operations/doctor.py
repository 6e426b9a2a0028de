"""Running the checks in `doctor/`, against a stack or against a folder of consumers."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from sursa_inbox.aws.clients import AWS_ERRORS, advice
from sursa_inbox.consumers.pool import ProcessPool
from sursa_inbox.errors import InboxError
from sursa_inbox_tools.doctor.consumers import check_consumers
from sursa_inbox_tools.doctor.findings import Finding
from sursa_inbox_tools.doctor.project import check_build, check_files
from sursa_inbox_tools.doctor.stack import check_stack
from sursa_inbox_tools.project import CONSUMERS, find_project
from sursa_inbox_tools.samconfig import SamConfig
from sursa_inbox_tools.stack_lookup import Stack


def online(find_stack: Callable[[], Stack]) -> Iterator[Finding]:
    try:
        yield from check_stack(find_stack())
    except (InboxError, *AWS_ERRORS) as error:
        yield Finding("fail", "stack", f"{error} {advice(error)}".strip())
    if project := find_project():
        yield from check_files(project / CONSUMERS)
        yield from check_build(project)


def offline(folder: Path | None, environment: str) -> Iterator[Finding]:
    project = None if folder else find_project()
    if folder is None:
        if project is None:
            raise InboxError("There is no project here. Run this in its folder, or give --consumers DIR.")
        folder = project / CONSUMERS
    config = SamConfig(environment)
    scope = config.scope()
    with closing(ProcessPool(folder)) as pool:
        catalog = pool.catalog(complete=True)
    yield from check_consumers(catalog, scope)
    yield from check_files(folder)
    if project:
        yield from check_build(project)
    if scope is None:
        yield Finding("skip", "scope", f"{config.name} has none until `connect` writes it")
