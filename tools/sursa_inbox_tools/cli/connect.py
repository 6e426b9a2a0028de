"""`sursa-inbox connect` and `disconnect`."""

import os
import re
import sys

import click

from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox_tools.cli import options
from sursa_inbox_tools.cli.sync import sync_objects
from sursa_inbox_tools.operations import alarm_topic, blind_spans
from sursa_inbox_tools.operations import connect as connecting
from sursa_inbox_tools.operations import disconnect as disconnecting
from sursa_inbox_tools.operations.actions import Intent
from sursa_inbox_tools.operations.connect_steps import ConnectOptions
from sursa_inbox_tools.operations.jobs import DEFAULT_RATE
from sursa_inbox_tools.operations.reconcile import tally
from sursa_inbox_tools.parse import bare
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import progress, say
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


def _email(text: str) -> str:
    """Also as a mail program copies it: `Name <address>`, or `mailto:address`."""
    address = re.sub(r"(?i)^[^<>,;]*<(.*)>$|^mailto:", r"\1", bare(text))
    if address and not re.fullmatch(r"[^@\s,;<>]+@[^@\s,;<>]+\.[^@\s,;<>.]+", address):
        raise ValueError("give one email address, as in ops@example.com")
    return address


EMAIL = options.Parsed("address", _email)


@click.command()
@options.with_scope
@click.option(
    "--adopt",
    type=options.Parsed("id", _endpoint_id),
    help="Use an endpoint made in Sursa's admin interface.",
)
@click.option(
    "--replace-endpoint",
    is_flag=True,
    help="Let another endpoint of the same organization take the place of the stack's.",
)
@click.option(
    "--store-admin-key/--no-store-admin-key",
    default=None,
    help="Without the key in AWS, recovery, healing and rotation happen only when you run them.  [default: store]",
)
@click.option(
    "--url", help="The address to register, or to move the endpoint to.  [default: the stack's WebhookUrl]"
)
@click.option("--alarm-email", type=EMAIL, help="Subscribe this address to the alarms.")
@click.option(
    "--object-path",
    "paths",
    multiple=True,
    type=options.Parsed("type=path", _object_path),
    help="Where objects of a type are read, if not at /v1/TYPEs.",
)
@options.reason_option
@options.dry_run_option
@options.yes_option
@options.with_stack
def connect(
    stack: Stack,
    scope: Scope | None,
    adopt: str | None,
    replace_endpoint: bool,
    store_admin_key: bool | None,
    url: str | None,
    alarm_email: str | None,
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
    may_ask = sys.stdin.isatty() and not yes
    missing = connecting.missing_keys(stack, store_admin_key) if may_ask else set()
    admin_key = reader_key = ""
    if "admin" in missing:
        admin_key = _ask("Sursa admin key (Enter for none)" if adopt else "Sursa admin key")
    if "reader" in missing:
        reader_key = _ask("Sursa reader key, for mirrors (Enter for none)")
    secret = os.environ.get("SURSA_WEBHOOK_SECRET", "").strip() if adopt else ""
    if adopt and not secret and sys.stdin.isatty():
        secret = _ask("The endpoint's secret (whsec_...)")
    is_unheard = not alarm_email and alarm_topic.subscribers(stack) == {}
    if is_unheard and may_ask:
        question = "No one gets the alarms. An email address for them (Enter for none)"
        alarm_email = click.prompt(question, default="", type=EMAIL, show_default=False, err=True)
    elif is_unheard:
        say(alarm_topic.UNHEARD, err=True)

    wanted = ConnectOptions(
        scope, url, dict(paths), store_admin_key, adopt, secret, replace_endpoint, alarm_email
    )
    plan = connecting.plan(stack, wanted, admin_key, reader_key)
    if not plan.steps:
        say(f"{stack.name} is connected to {plan.connection.endpoint_id} already. Nothing was changed.")
        _print_blind_spans(stack)
        return
    settings = "; ".join(f"{name}: {value}" for name, value in plan.connection.scope.in_words().items())
    lines = [
        f"Connect {stack.name} to {plan.sursa_url}",
        f"({settings})",
        *(f"  {n}. {step.description}" for n, step in enumerate(plan.steps, 1)),
    ]
    if not options.agreed("\n".join(lines), yes=yes, dry_run=dry_run):
        return
    with options.recording(Intent("connect", " ".join(lines[:2]), counts={"steps": len(plan.steps)})):
        connected = connecting.apply(plan, lambda text: say(f"  {text}"))
    say(f"Connected to {connected.endpoint_id}.")
    if not connected.admin_key_in_aws:
        say("There is no admin key in AWS, so nothing is recovered, resumed or rotated by itself.")
    if not connected.has_reader_key:
        say("There is no reader key, so a Mirror or `context.current()` will fail.")
    _print_blind_spans(stack)
    for mirror in connecting.mirrors_to_sync(stack):
        say(mirror["may_lack"])
        if may_ask and click.confirm(f"Sync {mirror['name']} now?", err=True):
            sync_objects(stack, mirror["name"], [], DEFAULT_RATE, detach=True, dry_run=False, yes=True)
    say(f"To check it all: sursa-inbox doctor{stack.flags}")


def _print_blind_spans(stack: Stack) -> None:
    for span in connecting.spans_to_bring_in(stack):
        click.echo(blind_spans.in_words(span))


def _ask(what: str) -> str:
    return str(click.prompt(what, default="", hide_input=True, show_default=False, err=True)).strip()


@click.command()
@options.reason_option
@options.dry_run_option
@options.yes_option
@options.with_stack
def disconnect(stack: Stack, dry_run: bool, yes: bool) -> None:
    """Report unfinished work, recover what was missed up to now, and remove the endpoint at Sursa.

    It lists what `sam delete` will leave, and the policies to detach before that. A later `connect` prints
    the command that brings in what happened in between, up to 30 days back.

    \b
    Example:
      sursa-inbox disconnect
    """
    say(f"Unfinished: {disconnecting.unfinished_work(stack)}.")
    if (plan := disconnecting.plan(stack)) is None:
        say("The stack is not connected.")
    elif options.agreed(_describe_removal(plan), yes=yes, dry_run=dry_run):
        with options.recording(Intent("disconnect", _describe_removal(plan))), progress() as report:
            recovered = disconnecting.apply(plan, report)
        if recovered:
            say(f"Read the feed up to now: {tally(recovered.window)}.")
        say("Disconnected. Stored events are still processed until the stack is deleted.")
    left = disconnecting.retained_resources(stack)
    say(
        f"`sam delete` will leave {count(len(left), 'resource')}, and any secrets under {stack.name}/consumers/:"
    )
    for label, name in left.items():
        say(f"  {label:<15}{name}")
    if (commands := disconnecting.detach_commands(stack)) is None:
        say(
            "Your role may not list who has the stack's policies. `sam delete` fails until they are detached."
        )
    elif commands:
        say("`sam delete` cannot delete a policy that someone has, so run these first:")
        say("\n".join(f"  {command}" for command in commands))


def _describe_removal(plan: disconnecting.Plan) -> str:
    if plan.admin:
        return f"Recover what was missed up to now, then remove endpoint {plan.endpoint_id} at Sursa."
    return (
        "Stop using the endpoint. "
        f"There is no admin key, so delete endpoint {plan.endpoint_id} in Sursa's admin interface."
    )
