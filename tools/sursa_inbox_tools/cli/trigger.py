"""`sursa-inbox trigger`."""

import json
from pathlib import Path
from typing import Any, BinaryIO

import click
from click.core import ParameterSource

from sursa_inbox.model.events.masks import read_mask
from sursa_inbox.model.keys import from_printed
from sursa_inbox_tools.cli.options import DEFAULT_PORT, PORT
from sursa_inbox_tools.operations import export, resend
from sursa_inbox_tools.operations import trigger as operation
from sursa_inbox_tools.stack_lookup import local_stack
from sursa_inbox_tools.terminal import plain
from sursa_inbox_tools.typos import typo_warning


@click.command()
@click.argument("event_type", metavar="[TYPE]", required=False)
@click.option(
    "--file",
    type=click.File("rb"),
    help="In place of TYPE: a body, or what `show --json` or `events --json --bodies` printed. - is standard input.",
)
@click.option("--object", "subject", default="c1", show_default=True, metavar="[TYPE:]ID")
@click.option(
    "--data",
    metavar="JSON",
    help="The event's `data`, in place of the made-up one. Only --file keeps 10.50 as written.",
)
@click.option("--duplicate", is_flag=True, help="Deliver it twice.")
@click.option("--late", is_flag=True, help="Date it 10 minutes before the object's newest event.")
@click.option("--thin", is_flag=True, help="Leave `data` out, as a thin endpoint does.")
@click.option("--missed", is_flag=True, help="Deliver nothing; put it in the feed, 16 minutes back.")
@click.option("--local", type=PORT, default=DEFAULT_PORT, show_default=True, metavar="PORT")
@click.option(
    "--write",
    type=click.Path(file_okay=False, path_type=Path),
    help="Send nothing; write files for `sam local invoke` into this folder.",
)
def trigger(
    event_type: str | None,
    file: BinaryIO | None,
    subject: str,
    data: str | None,
    duplicate: bool,
    late: bool,
    thin: bool,
    missed: bool,
    local: int,
    write: Path | None,
) -> None:
    """Send a signed event of this TYPE to a running `sursa-inbox dev`.

    The bodies in a --file are sent unchanged, and newly signed. Sending one again runs it again.

    \b
    Examples:
      sursa-inbox trigger card.updated --object c7 --duplicate
      sursa-inbox trigger card.updated --object c7 --late
      sursa-inbox trigger card.verified --data '{"card": {"title": "Refunds"}}'
      sursa-inbox trigger card.updated --write events
      sursa-inbox show ID --json --config-env production | sursa-inbox trigger --file -
    """
    if file:
        _send_file(file, local)
        return
    if event_type is None:
        raise click.UsageError("Give an event's TYPE, as in card.updated, or --file.")
    event_type = _event_type(event_type)
    if warning := typo_warning(event_type):
        click.echo(f"Warning: {warning}", err=True)
    object_type, _, object_id = subject.partition(":") if ":" in subject else ("", "", subject)
    if not object_id.strip():
        raise click.BadParameter("give an id, as in c7 or card:c7", param_hint="--object")
    request = operation.Request(
        event_type,
        (object_type.strip().lower() or event_type.partition(".")[0], from_printed(object_id.strip())),
        _data(data),
        duplicate=duplicate,
        late=late,
        thin=thin,
        missed=missed,
        folder=write,
    )
    stack = local_stack(local)
    result = operation.apply(operation.plan(stack, request), lambda text: click.echo(plain(text)))
    if not result.event_ids:
        return
    if missed:
        click.echo(
            f"{result.event_ids[0]} is in the feed. Recover it: sursa-inbox reconcile --since 1h{stack.flags}"
        )
    elif write:
        click.echo(f"Wrote {', '.join(result.files)} in {write}. The signature is good for 5 minutes.")
        click.echo(f"A container looks for AWS at {operation.aws_url_in_container(stack)}.")


def _send_file(file: BinaryIO, port: int) -> None:
    context = click.get_current_context()
    given = {
        name for name in context.params if context.get_parameter_source(name) is ParameterSource.COMMANDLINE
    }
    if given - {"file", "local"}:
        raise click.UsageError(
            "--file sends events as they are, so it goes with no TYPE and no option but --local."
        )
    contents = export.read(file.read())
    for event_id in contents.bodiless:
        click.echo(plain(f"{event_id} is left out: it was exported without a body."), err=True)
    resend.send(local_stack(port), contents.bodies, lambda text: click.echo(plain(text)))


def _event_type(text: str) -> str:
    try:
        if "*" not in text:
            return read_mask(text)
    except ValueError:
        pass
    raise click.BadParameter(f"{text!r} is not an event type, such as card.updated", param_hint="TYPE")


def _data(text: str | None) -> Any:
    try:
        data = json.loads(text) if text is not None else None
    except ValueError as error:
        raise click.BadParameter(f"not JSON: {error}", param_hint="--data") from None
    if text is not None and not isinstance(data, dict):
        raise click.BadParameter('must be a JSON object, as in {"card": {"id": "c1"}}', param_hint="--data")
    return data
