"""`sursa-inbox trigger`."""

import json
from pathlib import Path
from typing import Any

import click

from sursa_inbox import clock
from sursa_inbox.aws.queue import notice
from sursa_inbox.errors import InboxError
from sursa_inbox.model.keys import object_key
from sursa_inbox.model.masks import read_mask
from sursa_inbox.model.signatures import read_secrets
from sursa_inbox_tools.cli.options import DEFAULT_PORT, PORT
from sursa_inbox_tools.dev.functions import api_request, queue_batch
from sursa_inbox_tools.simulator import post, sign
from sursa_inbox_tools.stack_lookup import Stack, local_stack
from sursa_inbox_tools.terminal import plain


@click.command(short_help="Send a signed event to a running `dev`.")
@click.argument("event_type", metavar="TYPE")
@click.option("--object", "subject", default="c1", show_default=True, metavar="[TYPE:]ID")
@click.option("--data", metavar="JSON", help="The event's `data`, in place of the made-up one.")
@click.option("--duplicate", is_flag=True, help="Deliver it twice.")
@click.option("--late", is_flag=True, help="Date it 10 minutes back, behind the object's newest event.")
@click.option("--thin", is_flag=True, help="Leave `data` out, as a thin endpoint does.")
@click.option("--missed", is_flag=True, help="Deliver nothing; put it in the feed, 16 minutes back.")
@click.option("--local", type=PORT, default=DEFAULT_PORT, show_default=True, metavar="PORT")
@click.option(
    "--write",
    type=click.Path(file_okay=False, path_type=Path),
    help="Send nothing; write files for `sam local invoke` into this folder.",
)
def trigger(
    event_type: str,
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

    \b
    Examples:
      sursa-inbox trigger card.updated --object c7 --duplicate
      sursa-inbox trigger card.updated --object c7 --late
      sursa-inbox trigger card.verified --data '{"card": {"title": "Refunds"}}'
      sursa-inbox trigger card.updated --write events
    """
    event_type = _event_type(event_type)
    object_type, _, object_id = subject.partition(":") if ":" in subject else ("", "", subject)
    if not object_id.strip():
        raise click.BadParameter("give an id, as in c7 or card:c7", param_hint="--object")
    named = [object_type.strip().lower() or event_type.partition(".")[0], object_id.strip()]
    request = {"type": event_type, "subject": named, "late": late, "missed": missed, "data": _data(data)}

    stack = local_stack(local)
    secret = read_secrets(stack.inbox.signing_secret.read())[0].text
    events = stack.invoke("Trigger", request)
    if missed:
        if not stack.simulated:
            raise InboxError("--missed needs the simulated Sursa. Start `dev` without SURSA_API_URL.")
        click.echo(
            f"{events[0]['id']} is in the feed. Recover it: sursa-inbox reconcile --since 1h{stack.flags}"
        )
        return
    for event in [*events, events[-1]] if duplicate else events:
        if thin:
            event = {name: value for name, value in event.items() if name != "data"} | {"payload": "thin"}
        body = json.dumps(event)
        headers = sign([secret], event["id"], int(clock.now().timestamp()), body.encode())
        headers["content-type"] = "application/json"
        if not write:
            status = post(stack.outputs["WebhookUrl"], headers, body.encode()).status
            click.echo(
                plain(f"{status} {event_type} {':'.join(named)} {event['id']} at {event['created_at']}")
            )
            if status != 204:
                raise InboxError("The receiver did not take the event. The output of `dev` says why.")
    if write:
        _write(write, stack, api_request(headers, body), object_key(*named))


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


def _write(folder: Path, stack: Stack, delivery: dict[str, Any], partition: str) -> None:
    names = {f"INBOX_{name.upper()}": value for name, value in vars(stack.inbox.resources).items()}
    moto = str(stack.local_aws).replace("127.0.0.1", "host.docker.internal")
    files = {
        "delivery.fresh.json": delivery,
        "notice.fresh.json": queue_batch([notice(partition)]),
        "env.json": {"Parameters": names | {"INBOX_AWS_ENDPOINT": moto}},
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=2) + "\n")
    click.echo(f"Wrote {', '.join(files)} in {folder}. The signature is good for 5 minutes.")
    click.echo(f"A container looks for moto at {moto}.")
