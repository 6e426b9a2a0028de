"""`sursa-inbox doctor`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from sursa_inbox.errors import InboxError
from sursa_inbox_tools.cli import options
from sursa_inbox_tools.operations import doctor as operation
from sursa_inbox_tools.project import CONSUMERS
from sursa_inbox_tools.terminal import plain, plain_lines
from sursa_inbox_tools.wording import count

COLOURS = {"ok": "green", "warn": "yellow", "fail": "red", "skip": None}
WIDTH = 24


@click.command()
@click.option(
    "--offline", is_flag=True, help="Check only the consumers in this folder, without AWS or Sursa."
)
@click.option(
    "--consumers",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help=f"The folder for --offline.  [default: {CONSUMERS}]",
)
@options.json_option
@options.stack_options
def doctor(offline: bool, consumers: Path | None, as_json: bool, **where: Any) -> None:
    """Print a line for each check, with the fix if it fails. It changes nothing, and fails if a check does.

    \b
    Examples:
      sursa-inbox doctor
      sursa-inbox doctor --offline
    """
    if consumers and not offline:
        raise click.UsageError(
            "--consumers goes with --offline. Otherwise the stack's own consumers are checked."
        )
    failures = 0
    if offline:
        findings = operation.offline(consumers, where["config_env"])
    else:
        findings = operation.online(options.take_stack(where))
    for finding in findings:
        failures += finding.status == "fail"
        status = click.style(f"{finding.status:<5}", fg=COLOURS[finding.status])
        text = plain_lines(finding.text, " " * (WIDTH + 7)).lstrip()
        click.echo(
            json.dumps(asdict(finding)) if as_json else f"{status} {plain(finding.check):<{WIDTH}} {text}"
        )
    if failures:
        raise InboxError(f"{count(failures, 'check')} failed.")
