"""Options that several commands share."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime
from functools import wraps
from typing import Any

import click

from sursa_inbox import clock
from sursa_inbox.model.events.masks import read_mask
from sursa_inbox_tools import parse, scope_settings, stack_lookup
from sursa_inbox_tools.operations import actions, jobs
from sursa_inbox_tools.operations.selection import STATES, Selection
from sursa_inbox_tools.terminal import plain_lines

DEFAULT_PORT = 8787
PORT = click.IntRange(1, 65535)
STACK_IN_USE = "sursa_inbox.stack"  # kept in click's context, so that no confirmation can leave it out
REASON = "sursa_inbox.reason"

Command = Callable[..., None]


class Parsed(click.ParamType[Any]):
    """A value that one of the readers in `parse` makes."""

    def __init__(self, name: str, read: Callable[[str], Any]) -> None:
        self.name = name
        self._read = read

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._read(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(plain_lines(str(error)), param, ctx)


WHEN = Parsed("when", lambda text: parse.read_moment(text, clock.now()))
OBJECT = Parsed("type:id", parse.read_object)
NAME = Parsed("name", parse.bare)

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Say what it would do, and change nothing.")
reason_option = click.option(
    "--reason",
    type=Parsed("text", actions.read_reason),
    expose_value=False,
    callback=lambda context, _, reason: context.meta.update({REASON: reason}),
    help="Why. It is kept with the record that `actions` lists.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
rate_option = click.option(
    "--rate",
    type=Parsed("n", parse.read_rate),
    help=f"Events a second.  [default: {jobs.DEFAULT_RATE:g}; under dev, {jobs.HIGHEST_RATE:g}]",
)
target_option = click.option("--consumer", type=NAME, required=True, help="The consumer's name.")
detach_option = click.option("--detach", is_flag=True, help="Do not wait; the work goes on in AWS.")


def filter_option(*names: str, **settings: Any) -> Callable[[Command], Command]:
    """An option that is refused if given twice. click would keep the last, and choose other events than meant."""

    def only(_: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> Any:
        if len(values) > 1:
            raise click.UsageError(
                f"{option.opts[0]} can be given only once. Run the command for each value."
            )
        return values[0] if values else None

    return click.option(*names, multiple=True, callback=only, **settings)


def stacked(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def _stack_name(text: str) -> str:
    """A shell variable that is not set must not send a change to the default stack."""
    if not (name := parse.bare(text)):
        raise ValueError("It is empty. Give the stack's name, or leave the option out.")
    return name


stack_options = stacked(
    click.option("--local", type=PORT, metavar="PORT", help="Use the `dev` that runs on this port."),
    click.option(
        "--config-env", default="default", metavar="NAME", help="The environment in samconfig.toml."
    ),
    click.option(
        "--stack-name",
        type=Parsed("name", _stack_name),
        metavar="NAME",
        help="In place of the one in samconfig.toml.",
    ),
    click.option("--profile", metavar="NAME", help="The AWS profile."),
    click.option("--region", metavar="NAME", help="The AWS region."),
)


def take_stack(options: dict[str, Any]) -> Callable[[], stack_lookup.Stack]:
    """Remove the stack's options from `options`. Returns a function that looks the stack up."""
    local, environment, *rest = (
        options.pop(n) for n in ("local", "config_env", "stack_name", "profile", "region")
    )
    if local and (any(rest) or environment != "default"):
        raise click.UsageError(
            "--local names a stack on this machine, so it goes with none of AWS's options."
        )
    context = click.get_current_context()

    def find() -> stack_lookup.Stack:
        stack = stack_lookup.local_stack(local) if local else stack_lookup.deployed_stack(environment, *rest)
        context.meta[STACK_IN_USE] = stack
        return stack

    return find


def with_stack(command: Command) -> Command:
    """Give the command its `stack`."""

    @wraps(command)
    def call(**options: Any) -> None:
        command(stack=take_stack(options)(), **options)

    return stack_options(call)


def with_scope(command: Command) -> Command:
    """Give the command the `scope` that its flags spell out, or None if there are none."""

    @wraps(command)
    def call(**options: Any) -> None:
        names = scope_settings.SCOPE_FIELDS
        flags = {name: value for name in names if (value := options.pop(name)) not in (None, False, ())}
        try:
            scope = scope_settings.make_scope(flags) if flags else None
        except ValueError as error:
            raise click.UsageError(plain_lines(str(error))) from None
        command(scope=scope, **options)

    return stacked(
        click.option(
            "--events", multiple=True, metavar="MASK", help='Types to receive, as in "card.*". Repeatable.'
        ),
        click.option(
            "--collection",
            "collections",
            multiple=True,
            metavar="NAME",
            help="A collection to receive. Repeatable.",
        ),
        click.option("--all-collections", is_flag=True, help="In place of --collection."),
        click.option(
            "--tag", "tags", multiple=True, metavar="NAME", help="Only cards with this tag. Repeatable."
        ),
        click.option("--admin", is_flag=True, help="The endpoint has the admin role."),
        click.option("--data-profile", metavar="NAME", help="The endpoint's data profile."),
        click.option("--thin", is_flag=True, help="Events come without `data`."),
    )(call)


def with_selection(command: Command) -> Command:
    """Give the command the `selection` that its filters make."""

    @wraps(command)
    def call(**options: Any) -> None:
        names = ("masks", "subject", "since", "until", "source", "state", "text")
        selection = Selection(**{name: options.pop(name) for name in names})
        check_span(selection.since, selection.until)
        command(selection=selection, **options)

    return stacked(
        click.option(
            "--type",
            "masks",
            multiple=True,
            type=Parsed("mask", read_mask),
            help='As in "card.*". Repeatable.',
        ),
        filter_option("--object", "subject", type=OBJECT, help="As in card:c7."),
        filter_option(
            "--since", type=WHEN, help="Received from this date or time (UTC), or this far back, as in 2h."
        ),
        filter_option("--until", type=WHEN, help="Received up to then."),
        filter_option("--source", type=click.Choice(parse.SOURCES, case_sensitive=False)),
        filter_option(
            "--state",
            type=click.Choice(STATES, case_sensitive=False),
            metavar="STATE",
            help=", ".join(STATES),
        ),
        filter_option(
            "--text",
            type=Parsed("text", str.strip),
            help="In the body, an error message or a step's result, in any letter case.",
        ),
    )(call)


def check_span(first: datetime | None, last: datetime | None) -> None:
    try:
        parse.check_span(first, last)
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def agreed(plan: str, *, yes: bool, dry_run: bool = False) -> bool:
    """Say what is about to happen, and to which stack. False on a dry run; exits if the person says no."""
    if stack := click.get_current_context().meta.get(STACK_IN_USE):
        place = "on this machine" if stack.local_aws else f"in {stack.clients.session.region_name}"
        click.echo(plain_lines(f"Stack: {stack.name} {place}"))
    click.echo(plain_lines(plan))
    if dry_run:
        click.echo("Dry run: nothing was changed.")
        return False
    try:
        if yes or click.confirm("Go on?", err=True):
            return True
    except click.Abort:
        click.echo(err=True)
    raise click.ClickException(
        "Nothing was changed." + ("" if sys.stdin.isatty() else " Give --yes to go on unasked.")
    )


def recording(intent: actions.Intent) -> AbstractContextManager[None]:
    """Record the block as this command's change, with its `--reason` and without its `--text`."""
    context = click.get_current_context()
    stack, reason = context.meta[STACK_IN_USE], context.meta[REASON]
    return actions.recording(stack, intent, reason=reason, conceal=context.params.get("text"))
