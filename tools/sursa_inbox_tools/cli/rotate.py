"""`sursa-inbox rotate`."""

import re
from dataclasses import asdict
from datetime import timedelta
from uuid import uuid4

import click

from sursa_inbox import clock, wiring
from sursa_inbox.aws.machines import Execution
from sursa_inbox.endpoint import rotate as use_case
from sursa_inbox.endpoint.access import NOT_CONNECTED
from sursa_inbox.errors import InboxError
from sursa_inbox_tools.cli import options
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import progress, say
from sursa_inbox_tools.wording import count

LONGEST_OVERLAP_HOURS = 168
PATIENCE = timedelta(minutes=3)


def _hours(text: str) -> int:
    match = re.fullmatch(r"(\d{1,4})\s*(h|hours?|d|days?)?", text.strip().lower())
    if (
        not match
        or (hours := int(match[1]) * (24 if (match[2] or "h")[0] == "d" else 1)) > LONGEST_OVERLAP_HOURS
    ):
        raise ValueError(f"give whole hours, up to {LONGEST_OVERLAP_HOURS}, as in 24 or 2d")
    return hours


@click.command(short_help="Replace the signing secret.")
@click.option(
    "--overlap", type=options.Parsed("hours", _hours), help="How long the old one works too.  [default: 24]"
)
@click.option("--now", is_flag=True, help="For a leak: no overlap.")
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
    hours = 0 if now else use_case.DEFAULT_OVERLAP_HOURS if overlap is None else overlap
    if (rotation := stack.inbox.setup.rotation.read()) and rotation.after_a_leak and hours:
        say("A rotation without overlap is unfinished, so this one has none either.")
        hours = 0
    connection = stack.inbox.setup.connection.read()
    if not (connection and connection.live):
        raise InboxError(NOT_CONNECTED)
    old = f"works for another {count(hours, 'hour')}" if hours else "is refused within 60 seconds"
    plan = f"Rotate the secret of {connection.endpoint_id}. The old one {old}."
    if stack.local_aws and not stack.simulated:
        plan += " `dev` keeps the new one in memory only, so it is lost when `dev` stops."
    if not options.agreed(plan, yes=yes, dry_run=dry_run):
        return

    name, request = f"command-{uuid4().hex}", {"overlap_hours": hours}
    if not connection.admin_key_in_aws:
        request = asdict(wiring.rotator(stack.inbox, stack.access).rotate(name, hours))
    if stack.local_aws:
        stack.invoke("Rotation", {"execution": name, "request": request})
    else:
        _wait(stack, name, Execution(stack.clients, stack.outputs["Rotation"], name, request))
    say(f"Rotated. The old secret {old}" + (", and is then removed." if hours else "."))


def _wait(stack: Stack, name: str, execution: Execution) -> None:
    deadline = clock.now() + PATIENCE
    with progress() as show:
        while not (
            (state := stack.inbox.setup.rotation.read()) and state.last and state.last.execution == name
        ):
            if failure := execution.failure():
                raise InboxError(f"The rotation failed. {failure}")
            if clock.now() > deadline:
                raise InboxError(
                    "The new secret is not stored yet. The state machine keeps trying for about 45 minutes, and "
                    f"rings an alarm if it fails. For the cause: sursa-inbox doctor{stack.flags}"
                )
            show("Waiting for the state machine")
            clock.sleep(0.5)
