"""`sursa-inbox sync`."""

from pathlib import Path

import click

from sursa_inbox.errors import InboxError
from sursa_inbox_tools.cli import options
from sursa_inbox_tools.cli.jobs import follow_job, note_if_paused
from sursa_inbox_tools.operations import compare_mirror
from sursa_inbox_tools.operations import sync as sync_operation
from sursa_inbox_tools.operations.jobs import default_rate
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.parse import read_ids
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import progress, say


@click.command()
@click.argument("mirror")
@click.option(
    "--ids-from",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Only the objects in this file, one id on each line.",
)
@click.option("--changed", is_flag=True, help="Compare now, and call the mirror only for what differs.")
@options.rate_option
@options.detach_option
@options.reason_option
@options.dry_run_option
@options.yes_option
@options.with_stack
def sync(
    stack: Stack,
    mirror: str,
    ids_from: Path | None,
    changed: bool,
    rate: float | None,
    detach: bool,
    dry_run: bool,
    yes: bool,
) -> None:
    """Call MIRROR for every object that the reader key lists, and for every one that it has had before.

    From then on, its daily comparison with Sursa also adds what this key lists, until the key or the
    endpoint's role or data profile changes.

    \b
    Examples:
      sursa-inbox sync help-center
      sursa-inbox sync help-center --changed
      sursa-inbox sync help-center --ids-from cards.txt --rate 1
    """
    rate = rate or default_rate(stack)
    if changed and ids_from:
        raise click.UsageError("--changed compares all of the mirror, so it does not go with --ids-from.")
    if changed:
        _sync_changes(stack, mirror, rate, detach=detach, dry_run=dry_run, yes=yes)
        return
    object_type = sync_operation.mirror_spec(stack, mirror).mirrors or ""
    try:
        ids = read_ids(ids_from, object_type) if ids_from else []
    except ValueError as error:
        raise InboxError(str(error)) from None
    sync_objects(stack, mirror, ids, rate, detach=detach, dry_run=dry_run, yes=yes)


def sync_objects(
    stack: Stack, mirror: str, ids: list[str], rate: float, *, detach: bool, dry_run: bool, yes: bool
) -> None:
    """Without `ids`, all of them."""
    with progress() as report:
        plan = sync_operation.plan(stack, mirror, ids, rate, report)
    if isinstance(plan, NothingToDo):
        say(plan.message)
        return
    if plan.warning:
        say(plan.warning, err=True)
    if options.agreed(plan.summary, yes=yes, dry_run=dry_run):
        with options.recording(plan.intent):
            job = sync_operation.apply(plan)
        if job:
            follow_job(stack, job, rate, detach=detach)
            note_if_paused(stack, plan.mirror)


def _sync_changes(stack: Stack, mirror: str, rate: float, *, detach: bool, dry_run: bool, yes: bool) -> None:
    with progress() as report:
        plan = compare_mirror.plan(stack, mirror, rate, report)
    for warning in plan.warnings:
        say(warning, err=True)
    if options.agreed(plan.summary, yes=yes or not plan.tasks, dry_run=dry_run):
        with options.recording(plan.intent):
            job = compare_mirror.apply(plan)
        if job:
            follow_job(stack, job, rate, detach=detach)
            note_if_paused(stack, plan.spec.name)
    if plan.comparison.problem:
        raise InboxError(plan.comparison.problem)
