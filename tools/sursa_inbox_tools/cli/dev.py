"""`sursa-inbox dev`."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import click

from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox_tools.cli.options import DEFAULT_PORT, with_scope
from sursa_inbox_tools.project import CONSUMERS, SHIPPED, find_project
from sursa_inbox_tools.samconfig import SamConfig
from sursa_inbox_tools.scaffold.pin import check_project


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    show_default=True,
    metavar="PORT",
    help="For deliveries, and for other commands' --local.",
)
@click.option(
    "--consumers",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help=f"The consumers' folder.  [default: {CONSUMERS}]",
)
@click.option("--debug", is_flag=True, help="Give breakpoint() this terminal, and handlers no timeout.")
@click.option(
    "--cards",
    type=click.IntRange(0, 100_000),
    default=0,
    metavar="N",
    help="Start with N cards that have no events.",
)
@click.option(
    "--config-env",
    default="default",
    metavar="NAME",
    help="Use this environment's parameters from samconfig.toml.",
)
@with_scope
def dev(
    port: int, consumers: Path | None, debug: bool, cards: int, config_env: str, scope: Scope | None
) -> None:
    """Run the real handlers on stand-ins for AWS, and reload your consumers when they change.

    Deliveries go to POST http://127.0.0.1:PORT/sursa. They are checked against SURSA_WEBHOOK_SECRET, or
    without it against a secret that is made up for this run. The console is served on another port,
    so that a tunnel to the webhook does not expose it.

    It talks to a simulated Sursa, unless SURSA_API_URL is set. Then it also reads SURSA_WEBHOOK_ID,
    SURSA_ADMIN_KEY and SURSA_READER_KEY, and the scope flags must repeat that endpoint's settings.

    \b
    Examples:
      sursa-inbox dev
      sursa-inbox dev --debug --cards 500
      sursa-inbox dev --port 9000 --consumers my/consumers
      sursa-inbox dev --events "card.*" --collection support --thin
    """
    from sursa_inbox_tools.console.server import serving
    from sursa_inbox_tools.dev.link import Link
    from sursa_inbox_tools.dev.stack import LocalStack

    check_project(Path.cwd())
    link = Link.from_variables(os.environ, scope)
    if cards and link:
        raise click.UsageError("--cards needs the simulated Sursa. Unset SURSA_API_URL.")
    project, parameters = find_project() or SHIPPED, SamConfig(config_env.strip()).parameters()
    stack = LocalStack(
        project / "template.yaml", consumers or project / CONSUMERS, click.echo, parameters, debug=debug
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        stack.running(port, os.environ.get("SURSA_WEBHOOK_SECRET"), scope, link),
        serving(stack.for_operator) as console_link,
    ):
        stack.triggers.add_cards(cards)
        local = "" if port == DEFAULT_PORT else f" --local {stack.url.split(':')[2].partition('/')[0]}"
        click.echo(f"Sursa is at {link.api_url}." if link else "Sursa is simulated.")
        click.echo(f"Ready on {stack.url}. Its data is in memory, and is gone when you stop it (Ctrl-C).")
        click.echo(f"Console: {console_link}")
        click.echo(f"Send an event from another terminal: sursa-inbox trigger card.updated{local}")
        while True:  # a signal may land on another thread, and Python acts on it only when this one wakes
            time.sleep(0.2)
