"""`sursa-inbox sync`."""

from collections.abc import Iterator
from pathlib import Path

import click

from sursa_inbox.endpoint.access import NO_READER_KEY, NOT_CONNECTED
from sursa_inbox.errors import InboxError
from sursa_inbox.model.command import Action
from sursa_inbox.model.job import Task
from sursa_inbox.model.keys import object_key, object_of
from sursa_inbox.sursa import replies
from sursa_inbox_tools.cli import options
from sursa_inbox_tools.cli.jobs import run_job
from sursa_inbox_tools.parse import read_ids
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import progress, say
from sursa_inbox_tools.wording import count


@click.command(short_help="Give a mirror the objects that exist already.")
@click.argument("mirror")
@click.option(
    "--ids-from",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Only the objects in this file, one id on each line.",
)
@options.rate_option
@options.detach_option
@options.dry_run_option
@options.yes_option
@options.with_stack
def sync(
    stack: Stack, mirror: str, ids_from: Path | None, rate: float, detach: bool, dry_run: bool, yes: bool
) -> None:
    """Call MIRROR for every object that the reader key lists, and for every one that it has had before.

    \b
    Examples:
      sursa-inbox sync help-center
      sursa-inbox sync help-center --ids-from cards.txt --rate 1
    """
    spec = stack.consumer(mirror)
    if not (object_type := spec.mirrors):
        raise InboxError(f"{spec.name} is not a Mirror. To give a consumer its history, use `replay`.")
    try:
        ids = read_ids(ids_from, object_type) if ids_from else None
    except ValueError as error:
        raise InboxError(str(error)) from None
    partitions: set[str] = set()
    with progress() as show:
        for object_id in ids or _listed(stack, object_type):
            partitions.add(object_key(object_type, object_id))
            show(f"Listing: {count(len(partitions), object_type)}")
    found = len(partitions)
    if not ids:
        partitions.update(stack.inbox.lanes.mirrored(spec.name))
    tasks = [Task(partition) for partition in sorted(partitions) if object_of(partition)]
    if too_long := len(partitions) - len(tasks):
        say(f"Left out, because of an id over 200 characters: {count(too_long, object_type)}.", err=True)
    if not tasks:
        say(f"There is no {object_type} to sync.")
        return
    known = f" ({len(partitions) - found:,} that Sursa no longer lists)" if len(partitions) > found else ""
    known = f" ({', '.join(ids[:3])}{', ...' * (len(ids) > 3)})" if ids else known
    plan = f"Sync {count(len(tasks), object_type)}{known} into {spec.name}, {rate:g} a second."
    if options.agreed(plan, yes=yes, dry_run=dry_run):
        run_job(stack, Action.SYNC, spec.name, tasks, rate, detach)


def _listed(stack: Stack, object_type: str) -> Iterator[str]:
    if (connection := stack.inbox.setup.connection.read()) is None:
        raise InboxError(NOT_CONNECTED)
    if (reader := stack.access.reader(connection)) is None:
        raise InboxError(NO_READER_KEY)
    for fields in reader.list(object_type):
        if not connection.scope.excludes(object_type, replies.location(fields)):
            yield replies.object_id(fields)
