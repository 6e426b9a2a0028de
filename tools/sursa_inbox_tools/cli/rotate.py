"""`sursa-inbox rotate`."""

import re

import click

from sursa_inbox_tools.cli import options
from sursa_inbox_tools.operations import rotate as operation
from sursa_inbox_tools.operations.actions import Intent
from sursa_inbox_tools.operations.rotate import LONGEST_OVERLAP_HOURS
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import progress, say
from sursa_inbox_tools.wording import count


def _hours(text: str) -> int:
    match = re.fullmatch(r"(\d{1,4})\s*(h|hours?|d|days?)?", text.strip().lower())
    if (
        not match
        or (hours := int(match[1]) * (24 if (match[2] or "h")[0] == "d" else 1)) > LONGEST_OVERLAP_HOURS
    ):
        raise ValueError(f"give whole hours, up to {LONGEST_OVERLAP_HOURS}, as in 24 or 2d")
    return hours


@click.command()
@click.option(
    "--overlap", type=options.Parsed("hours", _hours), help="How long the old one works too.  [default: 24]"
)
@click.option("--now", is_flag=True, help="For a leak: no overlap.")
@options.reason_option
@options.dry_run_option
@options.yes_option
@options.with_stack
def rotate(stack: Stack, overlap: int | None, now: bool, dry_run: bool, yes: bool) -> None:
    """Have Sursa issue a new signing secret, and store it.

    During the overlap both secrets work, so no delivery is refused. With --now the old one is refused within
    60 seconds; Sursa sends again any delivery that is caught in between.

    \b
    Examples:
      sursa-inbox rotate --overlap 48
      sursa-inbox rotate --now --yes
    """
    if now and overlap:
        raise click.UsageError("--now means no overlap. Give one or the other.")
    plan = operation.plan(stack, 0 if now else overlap)
    if plan.overlap_dropped:
        say("A rotation without overlap is unfinished, so this one has none either.")
    hours = plan.overlap_hours
    old = f"works for another {count(hours, 'hour')}" if hours else "is refused within 60 seconds"
    summary = f"Rotate the secret of {plan.endpoint_id}. The old one {old}."
    if plan.in_memory_only:
        summary += " `dev` keeps the new one in memory only, so it is lost when `dev` stops."
    if not options.agreed(summary, yes=yes, dry_run=dry_run):
        return
    with options.recording(Intent("rotate", summary)), progress() as report:
        operation.apply(plan, report)
    say(f"Rotated. The old secret {old}" + (", and is then removed." if hours else "."))
