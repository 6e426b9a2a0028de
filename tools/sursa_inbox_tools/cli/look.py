"""`sursa-inbox events` and `show`."""

import json
import shlex
import sys
from dataclasses import replace

import click

from sursa_inbox_tools import explanations
from sursa_inbox_tools.cli import actions, options
from sursa_inbox_tools.cli.why import print_answer
from sursa_inbox_tools.operations import finding, look
from sursa_inbox_tools.operations.selection import STUCK, Selection
from sursa_inbox_tools.operations.views import View, consumer_name
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import plain, plain_lines, say
from sursa_inbox_tools.wording import count

SCREENFUL = 50
SHOWN_MATCHES = 10

consumer_option = click.option("--consumer", type=options.NAME, help="Only this consumer's.")


@click.command()
@options.with_selection
@consumer_option
@click.option(
    "--limit",
    type=click.IntRange(0),
    metavar="N",
    help=f"0 for all.  [default: {SCREENFUL} on a terminal, else all]",
)
@click.option("--follow", "-f", is_flag=True, help="Print events as they come, until Ctrl-C.")
@options.json_option
@click.option("--bodies", is_flag=True, help="With --json: add each body, which makes an export.")
@options.with_stack
def events(
    stack: Stack,
    selection: Selection,
    consumer: str | None,
    limit: int | None,
    follow: bool,
    as_json: bool,
    bodies: bool,
) -> None:
    """List events, newest first, with what each consumer has made of them.

    \b
    Examples:
      sursa-inbox events --type "card.*" --since 2h
      sursa-inbox events --object card:c7 --consumer search-index
      sursa-inbox events --state withheld --json
      sursa-inbox events --text "refund policy" --since 7d
      sursa-inbox events --follow
      sursa-inbox events --json --bodies --since 7d > export.jsonl
    """
    selection = replace(selection, consumer=consumer)
    if bodies and not as_json:
        raise click.UsageError("--bodies goes with --json. To read one body: sursa-inbox show ID")
    if follow and (selection.until or selection.state in STUCK):
        raise click.UsageError(
            "--follow goes with neither --until nor a lane's state. For those, see `lanes`."
        )
    if limit is None and sys.stdout.isatty() and not (follow or as_json):
        limit = SCREENFUL
    shown = 0
    try:
        for shown, event in enumerate(look.events(stack, selection, follow=follow, bodies=bodies), 1):
            if shown == 1 and not as_json:
                say(f"{'RECEIVED':<21}{'ID':<37}{'TYPE':<20}{'OBJECT':<16}{'SOURCE':<9}STATE")
            click.echo(json.dumps(event) if as_json else _event_line(event))
            if shown == limit:
                break
    except KeyboardInterrupt:
        if not follow:  # Ctrl-C is the normal end of --follow
            raise
    if not shown and not follow:
        say("No event matches.", err=True)
    elif shown == limit and not (follow or as_json):
        say(f"Those are the first {limit}. For all: --limit 0", err=True)


def _event_line(event: View) -> str:
    remarks = [
        f"{consumer_name(name)} {outcome}" + (f": {event['why'][name]}" if name in event["why"] else "")
        for name, outcome in event["consumers"].items()
    ]
    remarks += ("{consumer} timer {name} {outcome}".format_map(timer) for timer in event["timers"])
    remarks += filter(None, [event["erased"] and "erased", event["reason"]])
    state = event["state"] + (f" ({', '.join(remarks)})" if remarks else "")
    return plain("{received_at} {id:<36} {type:<19} {object:<15} {source:<8} ".format_map(event) + state)


@click.command()
@click.argument("event_id", metavar="ID", type=options.NAME)
@options.json_option
@options.with_stack
def show(stack: Stack, event_id: str, as_json: bool) -> None:
    """Show an event's body, where it came from, and each consumer's attempts, errors and outcome.

    If it is not stored, ask Sursa why, and exit with 1. An object, as card:c7 or c7, gets the answer of `why`.

    \b
    Examples:
      sursa-inbox show evt_0123456789abcdef0123456789abcdef
      sursa-inbox show evt_0123456789abcdef0123456789abcdef --json | jq -r .body
    """
    meant = finding.meant_by(stack, event_id)
    if isinstance(meant, tuple):
        print_answer(stack, meant, as_json=as_json)
        return
    if isinstance(meant, Selection) and not as_json:
        _print_search(stack, meant)
        raise click.exceptions.Exit(1)
    if not look.is_stored(stack, event_id):
        trace = look.trace(stack, event_id)
        say(json.dumps(trace) if as_json else _trace_lines(trace, stack.flags))
        raise click.exceptions.Exit(1)
    for event in look.event_details(stack, event_id):
        if as_json:
            click.echo(json.dumps(event))
            continue
        event.pop("body_base64", None)
        verdict = event["verdict"] and explanations.answer(event, stack.flags)
        del event["verdict"], event["acceptance"]
        del event["why"]  # each consumer's lines have it
        consumers, text, changes = event.pop("consumers"), event.pop("body"), event.pop("actions")
        timers = event.pop("timers")
        for name, value in event.items():
            if value is not None and value is not False:
                click.echo(plain(f"{name:<12} {'yes' if value is True else value}"))
        if verdict:
            click.echo("\n" + plain(verdict))
        for name, result in consumers.items():
            _print_runs(consumer_name(name), result)
        for timer in timers:
            _print_result("{consumer}'s timer {name}, due at {due}".format_map(timer), timer)
        if not (consumers or timers) and event["state"] == "closed":
            say("\nNo consumer took this type when it came.")
        for change in changes:
            click.echo("\n" + actions.in_words(change))
        say("\n" + ("The body is not stored." if text is None else explanations.indented(text)))


def _print_search(stack: Stack, search: Selection) -> None:
    page = look.page(stack, search, size=SHOWN_MATCHES)
    found = "These events have that text:" if page.events else "No recent event has that text."
    say(f"{search.text!r} is no stored event or object. {found}")
    for event in page.events:
        click.echo(_event_line(event))
    if page.next:
        say(f"To search them all: sursa-inbox events --text {shlex.quote(search.text or '')}{stack.flags}")


def _trace_lines(trace: View, flags: str) -> str:
    lines = [f"There is no event {trace['id']!r} in the inbox."]
    if trace["type"]:
        lines.append(f"Sursa's feed listed it: {trace['type']}, created at {trace['created_at']}.")
    lines.append(explanations.answer(trace, flags))
    if trace["delivery"]:
        lines.append(f"Sursa's status for the delivery: {trace['delivery']}.")
    return "\n".join(lines)


def _print_runs(name: str, result: View) -> None:
    if lost := explanations.runs_not_kept(result):
        say(f"\n{name}: {lost}")
    for run in (*result["earlier"], result):
        _print_result(f"{name}, run {run['run']}" if result["earlier"] else name, run)


def _print_result(name: str, result: View) -> None:
    remarks = [
        result["outcome"]
        + (f" by {result['by']}" if result.get("by") else "")
        + (f" at {result['at']}" if "at" in result else "")
        + (f" since {result['running_since']}" if result.get("running_since") else ""),
        explanations.timing(result),
        result["attempts"] and count(result["attempts"], "attempt"),
        result.get("order") in ("late", "unsure") and f"flagged {result['order']}",
        result.get("retry_at") and f"again at {result['retry_at']}",
        result.get("rerun"),
        result.get("note"),
    ]
    say(f"\n{name}: {', '.join(str(each) for each in remarks if each)}")
    if (why := result.get("why")) and not result["running_since"]:
        click.echo(plain(f"  Why it waits: {why}."))
    if result["steps"]:
        click.echo(plain(f"  Finished steps: {', '.join(result['steps'])}"))
    if lost := explanations.errors_not_kept(result):
        say(f"  {lost}")
    for error in result["errors"]:
        say(
            "  "
            + ", ".join(
                filter(
                    None, (f"Attempt {error['attempt']} failed at {error['at']}", explanations.timing(error))
                )
            )
        )
        click.echo(plain_lines(error["message"], "    "))
