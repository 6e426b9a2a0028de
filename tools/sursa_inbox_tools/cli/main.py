"""The list of commands, and how their errors reach the terminal."""

from importlib import import_module
from typing import Any

import click

from sursa_inbox.aws.clients import AWS_ERRORS, advice
from sursa_inbox.errors import InboxError
from sursa_inbox.telemetry import muted
from sursa_inbox_tools.terminal import escape_unencodable, plain_lines

# Each command's module. They are imported on use, because `dev` brings in moto, which takes a second.
COMMANDS = {
    "init": "init",
    "demo": "demo",
    "dev": "dev",
    "trigger": "trigger",
    "connect": "connect",
    "disconnect": "connect",
    "doctor": "doctor",
    "rotate": "rotate",
    "reconcile": "reconcile",
    "audit": "audit",
    "accept-loss": "accept_loss",
    "console": "console",
    "status": "status",
    "events": "look",
    "show": "look",
    "why": "why",
    "lanes": "lanes",
    "timers": "timers",
    "actions": "actions",
    "retry": "retry",
    "skip": "retry",
    "replay": "replay",
    "pause": "consumers",
    "resume": "consumers",
    "retire": "consumers",
    "erase": "erase",
    "sync": "sync",
    "cancel": "jobs",
}


class Commands(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        escape_unencodable()
        return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if (name := cmd_name.lower().replace("_", "-")) not in COMMANDS:
            return None
        command: click.Command = getattr(
            import_module(f"{__package__}.{COMMANDS[name]}"), name.replace("-", "_")
        )
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with muted():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InboxError, OSError, *AWS_ERRORS) as error:
            raise click.ClickException(plain_lines(f"{error}\n{advice(error)}".strip())) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="sursa-inbox")
def main() -> None:
    """Receive Sursa's webhooks in your own AWS account: none lost, repeated or reordered."""
