"""`sursa-inbox dev`."""

import os
import signal
from contextlib import suppress
from pathlib import Path
from threading import Event

import click

from sursa_inbox_tools.cli.options import DEFAULT_PORT
from sursa_inbox_tools.project import CONSUMERS, SHIPPED, find_project


@click.command(short_help="Run the stack on this machine, with your consumers.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, show_default=True, metavar="PORT"
)
@click.option(
    "--consumers",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help=f"The consumers' folder.  [default: {CONSUMERS}]",
)
def dev(port: int, consumers: Path | None) -> None:
    """Run the real handlers on moto, and reload your consumers when they change.

    Deliveries go to POST http://127.0.0.1:PORT/sursa. They are checked against SURSA_WEBHOOK_SECRET, or
    without it against a secret that is made up for this run.

    \b
    Examples:
      sursa-inbox dev
      sursa-inbox dev --port 9000 --consumers my/consumers
    """
    from sursa_inbox_tools.local.stack import LocalStack

    project = find_project() or SHIPPED
    stack = LocalStack(project / "template.yaml", consumers or project / CONSUMERS, click.echo)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), stack.running(port, os.environ.get("SURSA_WEBHOOK_SECRET")):
        local = "" if port == DEFAULT_PORT else f" --local {stack.url.split(':')[2].partition('/')[0]}"
        click.echo(f"Ready on {stack.url}. Its data is in memory, and is gone when you stop it (Ctrl-C).")
        click.echo(f"Send an event from another terminal: sursa-inbox trigger card.updated{local}")
        Event().wait()
