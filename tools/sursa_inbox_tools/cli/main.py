"""The list of commands, and how their errors reach the terminal."""

import atexit
import gc
from importlib import import_module
from typing import Any

import click

# Each command's module and summary. Only the one that runs is imported, and `--help` imports none.
COMMANDS = {
    "init": ("init", "Write a new project, or bring one to this version."),
    "demo": ("demo", "Play a short story on a local stack, and check how it ends."),
    "dev": ("dev", "Run the stack on this machine, with your consumers."),
    "trigger": ("trigger", "Send a signed event to a running `dev`."),
    "connect": ("connect", "Register the stack at Sursa, and store its secret and keys."),
    "disconnect": ("connect", "Remove the endpoint at Sursa."),
    "doctor": ("doctor", "Check the stack, the keys, the endpoint and the consumers."),
    "rotate": ("rotate", "Replace the signing secret."),
    "reconcile": ("reconcile", "Read Sursa's feed now, and recover what is missing."),
    "audit": ("audit", "Compare Sursa's feed with the inbox, event by event."),
    "accept-loss": ("accept_loss", "Accept that events are lost, and say why."),
    "console": ("console", "Look at the stack, and repair it, in a browser."),
    "status": ("status", "One screen: the endpoint, recovery, and each consumer."),
    "events": ("look", "List events."),
    "show": ("look", "Show one event, and what each consumer made of it."),
    "why": ("why", "Say where an object stands, and what it waits for."),
    "lanes": ("lanes", "List what is stuck, and why."),
    "timers": ("timers", "List the timers that are set, and for when."),
    "actions": ("actions", "List who changed what, and why."),
    "retry": ("retry", "Run a failed event again, now."),
    "skip": ("retry", "Let a consumer go on without an event."),
    "replay": ("replay", "Run events again, or give a new consumer its history."),
    "pause": ("consumers", "Hold a consumer's events back, without using attempts."),
    "resume": ("consumers", "Let a paused consumer go on."),
    "retire": ("consumers", "Close what waits for a consumer that was removed."),
    "erase": ("erase", "Remove the bodies and error messages of events, for good."),
    "sync": ("sync", "Give a mirror the objects that exist already."),
    "cancel": ("jobs", "End a bulk retry, replay or sync."),
}


class Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Spare the garbage collector the many long-lived objects that the imports make, also at the exit."""
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        return super().__call__(*args, **kwargs)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if (name := cmd_name.lower().replace("_", "-")) not in COMMANDS:
            return None
        module, summary = COMMANDS[name]
        command: click.Command = getattr(import_module(f"{__package__}.{module}"), name.replace("-", "_"))
        command.short_help = summary
        return command

    def invoke(self, ctx: click.Context) -> Any:
        from sursa_inbox.aws.clients import AWS_ERRORS, advice
        from sursa_inbox.errors import InboxError
        from sursa_inbox.telemetry import muted
        from sursa_inbox_tools.terminal import escape_unencodable, plain_lines

        escape_unencodable()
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
