"""`sursa-inbox connect` and `disconnect`."""

import os
import re
import sys
from dataclasses import replace

import click

from sursa_inbox.endpoint.access import Access
from sursa_inbox.errors import InboxError, SursaRefused
from sursa_inbox.model.scope import Scope
from sursa_inbox.sursa.transport import checked_url
from sursa_inbox_tools.cli import options
from sursa_inbox_tools.connecting import BLANK, ConnectOptions, Connector
from sursa_inbox_tools.operations import survey
from sursa_inbox_tools.parse import bare
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import say
from sursa_inbox_tools.wording import count


def _object_path(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"([\w-]+)\s*=\s*((?:/[\w.-]+)+)/?", bare(text))):
        raise ValueError("write TYPE=PATH, as in person=/v1/people")
    return match[1].lower(), match[2]


def _endpoint_id(text: str) -> str:
    if "whsec_" in text or not bare(text):
        raise ValueError(
            "give the endpoint's id. Its secret is asked for, or read from SURSA_WEBHOOK_SECRET."
        )
    return bare(text)


@click.command(short_help="Register the stack at Sursa, and store its secret and keys.")
@options.with_scope
@click.option(
    "--adopt",
    type=options.Parsed("id", _endpoint_id),
    help="Use an endpoint made in Sursa's admin interface.",
)
@click.option(
    "--store-admin-key/--no-store-admin-key",
    default=None,
    help="Without the key in AWS, recovery, healing and rotation happen only when you run them.  [default: store]",
)
@click.option("--url", help="The address to register, if the API has a domain of its own.")
@click.option(
    "--object-path",
    "paths",
    multiple=True,
    type=options.Parsed("type=path", _object_path),
    help="Where objects of a type are read, if not at /v1/TYPEs.",
)
@options.dry_run_option
@options.yes_option
@options.with_stack
def connect(
    stack: Stack,
    scope: Scope | None,
    adopt: str | None,
    store_admin_key: bool | None,
    url: str | None,
    paths: tuple[tuple[str, str], ...],
    dry_run: bool,
    yes: bool,
) -> None:
    """Make the deployed stack a working endpoint. Run it again to finish, or to store a new key.

    Keys are read from SURSA_ADMIN_KEY and SURSA_READER_KEY, and an adopted endpoint's secret from
    SURSA_WEBHOOK_SECRET. On a terminal, what is missing is asked for. Without scope flags, the scope is the
    one in samconfig.toml.

    \b
    Examples:
      sursa-inbox connect --events "card.*" --collection support
      sursa-inbox connect --adopt wh_123 --no-store-admin-key --events "*" --all-collections
    """
    access = replace(stack.access, own_reader_key=stack.own_key("READER"))
    stored = stack.inbox.setup.connection.read()
    first = not (stored and stored.live)
    asks = sys.stdin.isatty() and not yes
    if asks and (first or store_admin_key) and not access.admin_key():
        access = replace(access, own_admin_key=_ask("Sursa admin key" + " (Enter for none)" * bool(adopt)))
    if asks and first and not access.reader_key():
        access = replace(access, own_reader_key=_ask("Sursa reader key, for mirrors (Enter for none)"))
    secret = os.environ.get("SURSA_WEBHOOK_SECRET", "").strip() if adopt else ""
    if adopt and not secret and sys.stdin.isatty():
        secret = _ask("The endpoint's secret (whsec_...)")

    scope = scope or (stack.config.scope() if stack.config else None)
    connector = Connector(
        stack,
        access,
        ConnectOptions(scope, url and checked_url(url), dict(paths), store_admin_key, adopt, secret),
    )
    if not (steps := connector.plan()):
        say(f"{stack.name} is connected to {connector.connection.endpoint_id} already. Nothing was changed.")
        return
    settings = "; ".join(f"{name}: {value}" for name, value in connector.connection.scope.in_words().items())
    plan = [
        f"Connect {stack.name} to {stack.inbox.resources.sursa_url}",
        f"({settings})",
        *(f"  {n}. {step.words}" for n, step in enumerate(steps, 1)),
    ]
    if not options.agreed("\n".join(plan), yes=yes, dry_run=dry_run):
        return
    for number, step in enumerate(steps, 1):
        step.run()
        say(f"  {number}. done")
    say(f"Connected to {connector.connection.endpoint_id}.")
    _caveats(access, connector.connection.admin_key_in_aws)
    say(f"To check it all: sursa-inbox doctor{stack.flags}")


def _ask(what: str) -> str:
    return str(click.prompt(what, default="", hide_input=True, show_default=False, err=True)).strip()


def _caveats(access: Access, admin_key_in_aws: bool) -> None:
    if not admin_key_in_aws:
        say("There is no admin key in AWS, so nothing is recovered, resumed or rotated by itself.")
    if not access.reader_key():
        say("There is no reader key, so a Mirror or `context.current()` will fail.")


@click.command(short_help="Remove the endpoint at Sursa.")
@options.dry_run_option
@options.yes_option
@options.with_stack
def disconnect(stack: Stack, dry_run: bool, yes: bool) -> None:
    """Report unfinished work, remove the endpoint at Sursa, and list what `sam delete` will leave.

    The checkpoint stays, so a later `connect` recovers what happened in between, up to 30 days back.

    \b
    Example:
      sursa-inbox disconnect
    """
    inbox, connection = stack.inbox, stack.inbox.setup.connection.read()
    say(f"Unfinished: {survey.Survey(inbox).in_words()}.")
    if connection and connection.pending:
        raise InboxError("A `connect` was cut short, and may have left an endpoint. Finish it first.")
    if connection and connection.live:
        admin = stack.access.admin()
        plan = (
            f"Remove endpoint {connection.endpoint_id} at Sursa, with the deliveries that still wait there."
        )
        by_hand = (
            f"There is no admin key, so delete endpoint {connection.endpoint_id} in Sursa's admin interface."
        )
        if options.agreed(plan if admin else f"Stop using the endpoint. {by_hand}", yes=yes, dry_run=dry_run):
            try:
                if admin:
                    admin.remove(connection.endpoint_id)
            except SursaRefused as refusal:
                if not refusal.not_found:
                    raise
            inbox.signing_secret.write(BLANK)  # nobody could rotate it now, should it leak
            inbox.setup.connection.update(lambda found: replace(found, ended=True))
            say("Disconnected. Stored events are still processed until the stack is deleted.")
    else:
        say("The stack is not connected.")
    left = {
        "table": "Table",
        "bucket": "Bucket",
        "signing secret": "SigningSecret",
        "admin key": "AdminKey",
        "reader key": "ReaderKey",
    }
    say(
        f"`sam delete` will leave {count(len(left), 'resource')}, and any secrets under {stack.name}/consumers/:"
    )
    for words, output in left.items():
        say(f"  {words:<15}{stack.outputs[output]}")
