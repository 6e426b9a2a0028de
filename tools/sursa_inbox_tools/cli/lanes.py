"""`sursa-inbox lanes`."""

import json
from collections.abc import Iterable
from datetime import datetime

import click

from sursa_inbox import clock
from sursa_inbox_tools.cli import options
from sursa_inbox_tools.operations import failures, look
from sursa_inbox_tools.operations.failures import Group
from sursa_inbox_tools.operations.selection import STUCK
from sursa_inbox_tools.operations.views import View, consumer_name
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import plain, plain_lines, progress, say
from sursa_inbox_tools.wording import count, span

MOST_GROUPS = 20

Seen = dict[tuple[str, str], None]  # consumers, with the states that their lanes are in


@click.command()
@click.option("--consumer", type=options.NAME, help="Only this consumer's.")
@options.filter_option("--object", "subject", type=options.OBJECT, help="Only this object's, as in card:c7.")
@click.option("--each", is_flag=True, help="Every lane by itself, as --json has them.")
@click.option("--cause", type=options.NAME, metavar="KEY", help="Every lane of the group with this key.")
@options.json_option
@options.with_stack
def lanes(
    stack: Stack,
    consumer: str | None,
    subject: tuple[str, str] | None,
    each: bool,
    cause: str | None,
    as_json: bool,
) -> None:
    """Show the lanes that have work waiting, grouped by cause. A lane is one consumer on one object.

    \b
    Examples:
      sursa-inbox lanes
      sursa-inbox lanes --object card:c7
      sursa-inbox lanes --cause 3f9a1c07
      sursa-inbox lanes --consumer search-index --json
    """
    if each or as_json or subject or cause is not None:
        seen = _print_lanes(look.lanes(stack, consumer, cause, subject), as_json)
    else:
        seen = _print_groups(stack, consumer)
    if not seen and cause is not None:
        raise click.ClickException(
            plain(f"No lane has the cause {cause!r}. For the keys: sursa-inbox lanes{stack.flags}")
        )
    if not seen:
        say("Nothing is stuck.", err=True)
    elif not as_json:
        for hint in dict.fromkeys(filter(None, (_hint(name, state, cause) for name, state in seen))):
            say(hint + stack.flags, err=True)


def _hint(consumer: str, state: str, cause: str | None) -> str | None:
    if state == "not-deployed":
        return f"To see them all: sursa-inbox timers --consumer {consumer}"
    if state == "not-loaded":
        return "To see what is not loaded: sursa-inbox status"
    if state in (*STUCK, "resting"):
        only = f" --cause {cause}" if cause else ""
        return f"Once the cause is fixed: sursa-inbox retry --all --consumer {consumer}{only}"
    return f"To go on: sursa-inbox resume {consumer}" if state == "paused" else None


def _print_lanes(found: Iterable[View], as_json: bool) -> Seen:
    seen: Seen = {}
    for lane in found:
        seen[lane["consumer"], lane["state"]] = None
        if as_json:
            click.echo(json.dumps(lane))
            continue
        click.echo(plain(_lane_line(lane)))
        click.echo(plain(f"    Why it waits: {lane['why']}."))
        if lane["error"]:
            click.echo(plain_lines(lane["error"], "    "))
    return seen


def _print_groups(stack: Stack, consumer: str | None) -> Seen:
    with progress() as report:
        groups, examples = failures.of_all_lanes(stack, consumer, MOST_GROUPS, report)
    for group in groups[:MOST_GROUPS]:
        _print_group(group, examples[group.key], stack.flags)
    if rest := groups[MOST_GROUPS:]:
        more = f"{count(len(rest), 'more cause')}, with {count(sum(group.lanes for group in rest), 'lane')}"
        say(f"And {more}. For every lane: sursa-inbox lanes --each{stack.flags}")
    if sum(group.retriable for group in groups) > 1:
        say("To retry one cause alone, add --cause KEY to `retry --all`.", err=True)
    return {(group.consumer, state): None for group in groups for state in group.states}


def _print_group(group: Group, examples: list[View], flags: str) -> None:
    parts = [f"{count(number, 'lane')} {state}" for state, number in group.states.items()]
    if group.first_at and group.lanes > 1:
        parts.append(f"the first for {span(clock.now() - group.first_at)}")
    if group.last_at and group.message:
        parts.append(f"last failure {span(clock.now() - group.last_at)} ago")
    click.echo(plain(f"{consumer_name(group.consumer)}  cause {group.key}  {', '.join(parts)}"))
    if group.message:
        click.echo(plain_lines(group.message, "    "))
    for why in dict.fromkeys(lane["why"] for lane in examples):
        click.echo(plain(f"    Why it waits: {why}."))
    for lane in examples:
        click.echo(plain(f"    {_lane_line(lane)}"))
    if more := group.lanes - len(examples):
        say(f"    And {more:,} more: sursa-inbox lanes --cause {group.key}{flags}")
    say()


def _lane_line(lane: View) -> str:
    def distance(moment: str) -> str:
        return span(datetime.fromisoformat(moment) - clock.now())

    coming = lane["retry_at"] and datetime.fromisoformat(lane["retry_at"]) > clock.now()
    parts = [
        f"{lane['state']}" + (f" on {lane['event']}" if lane["event"] else ""),
        lane["timer"] and f"timer {lane['timer']}",
        lane["since"] and f"stuck for {distance(lane['since'])}",
        lane["attempts"] and count(lane["attempts"], "attempt"),
        coming and f"again in {distance(lane['retry_at'])}",
        f"{'' if lane['exact'] else 'about '}{count(lane['waiting'], 'event')} waiting",
    ]
    return f"{consumer_name(lane['consumer'])}  {lane['object']}  {', '.join(str(each) for each in parts if each)}"
