"""`sursa-inbox console`."""

import signal
import time
from contextlib import suppress
from typing import Any

import click

from sursa_inbox_tools.cli import options
from sursa_inbox_tools.terminal import say


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="PORT", help="[default: any free one]"
)
@click.option("--read-only", is_flag=True, help="Refuse every change.")
@options.stack_options
def console(port: int, read_only: bool, **stack_options: Any) -> None:
    """Serve the web console on this machine, with your AWS credentials, until Ctrl-C.

    Whoever has the printed link and can reach this machine's 127.0.0.1 acts as you.

    \b
    Examples:
      sursa-inbox console
      sursa-inbox console --config-env production --read-only
    """
    from sursa_inbox_tools.console.server import serving

    find_stack = options.take_stack(stack_options)
    stack = find_stack()  # now, so that a wrong name or a prompt for an MFA code comes up in the terminal
    unused = [stack]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        serving(lambda: unused.pop() if unused else find_stack(), port, read_only) as link,
    ):
        say(f"Console: {link}")
        say(f"It shows {stack.name}{', read-only' if read_only else ''}. Stop it with Ctrl-C.")
        while True:  # a signal may land on another thread, and Python acts on it only when this one wakes
            time.sleep(0.2)
