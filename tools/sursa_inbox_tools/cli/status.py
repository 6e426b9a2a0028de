"""`sursa-inbox status`."""

import json
from datetime import datetime, timedelta

import click

from sursa_inbox import clock
from sursa_inbox_tools import explanations
from sursa_inbox_tools.cli import options
from sursa_inbox_tools.operations import alarm_topic, blind_spans, job_work, mirrors
from sursa_inbox_tools.operations import status as operation
from sursa_inbox_tools.operations.views import View, consumer_name
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import plain, progress, say, table
from sursa_inbox_tools.wording import count, span

BARS = "▁▂▃▄▅▆▇█"


@click.command()
@options.json_option
@options.with_stack
def status(stack: Stack, as_json: bool) -> None:
    """Show the endpoint, the last delivery, the checkpoint, the last day, and what waits for each consumer.

    \b
    Examples:
      sursa-inbox status
      sursa-inbox status --config-env production --json
    """
    with progress() as show:
        report = operation.read(stack, show)
    if as_json:
        click.echo(json.dumps(report))
    else:
        _print_endpoint(report, stack.flags)
        _print_consumers(report, stack.flags)
        if report["not_shown"]:
            say(f"\nNot shown. {report['not_shown']}")


def _print_endpoint(report: View, flags: str) -> None:
    def age(text: str) -> str:
        return span(clock.now() - datetime.fromisoformat(text))

    endpoint, last, recovery, hours = (
        report[name] for name in ("endpoint", "last_delivery", "recovery", "last_day")
    )
    lines = [("Stack", report["stack"])]
    if endpoint:
        seen = endpoint["status"] and f"{endpoint['status']} at the last check"
        lines += [
            ("Endpoint", ", ".join(filter(None, [endpoint["id"], seen, endpoint["url"]]))),
            ("", endpoint["trouble"]),
        ]
    else:
        lines += [("Endpoint", "not connected: run `sursa-inbox connect`")]
    lines += [("Last delivery", f"{age(last['at'])} ago, {last['type']}" if last else "none found")]
    checkpoint = f"; the checkpoint is {age(recovery['checkpoint'])} old" if recovery["checkpoint"] else ""
    off = "OFF, as there is no admin key in AWS" if endpoint else "OFF"
    lines += [("Recovery", ("on" if recovery["on"] else off) + checkpoint)]
    lines += [("", recovery["problem"] and f"The last run failed. {recovery['problem']}")]
    lines += [("", recovery["gap"] and "Lost to a gap: {from} to {to}".format_map(recovery["gap"]))]
    losses = (blind_spans.in_words(each) for each in recovery["blind_spans"] if each["withheld"])
    lines += [("", line) for text in losses for line in text.splitlines()]
    lines += [("Accepted", blind_spans.acceptance_in_words(each)) for each in recovery["acceptances"][-3:]]
    for mirror in report["mirrors"]:
        lines += [("" if number else "Mirror", text) for number, text in enumerate(mirrors.lines(mirror))]
    if report["alarms_heard"] is False:
        lines += [("Alarms", alarm_topic.UNHEARD)]
    chart = "".join(BARS[(number * len(BARS) - 1) // max(hours)] if number else "·" for number in hours)
    lines += [("Last 24 hours", f"{chart}  {count(sum(hours), 'event')}, at most {max(hours):,} an hour")]
    lines += [("Events", ", ".join(f"{number:,} {name}" for name, number in report["events"].items()))]
    if days := report["failing_receipts"]:
        lines += [("Receipts", f"failing for {', '.join(days)}: sursa-inbox audit --since {days[0]}{flags}")]
    lines += [
        ("Job", f"{job['id']} for {job['consumer']}: {job_work.in_words(job)}") for job in report["jobs"]
    ]
    if since := report["overdue_since"]:
        lines += [
            (
                "Overdue",
                f"work has been due for {age(since)}: the sweeper or the processor is stopped or behind.",
            ),
            ("", "See `sam logs -n Sweeper` and `sam logs -n Processor`."),
        ]
    for label, text in lines:
        if text:
            click.echo(plain(f"{label:<15}{text}"))


def _print_consumers(report: View, flags: str) -> None:
    numbers = ("EVENTS WAITING", "LANES RETRYING", "LANES PARKED")
    say()
    columns: tuple[str, ...] = ("CONSUMER", "STATE", *numbers, "GETS ALL EVENTS SINCE", "LIMITS")
    table(columns, map(_consumer_row, report["consumers"]), right_aligned=numbers)
    if handled := [each for each in report["consumers"] if each["events_a_minute"]]:
        say()
        columns = ("LAST 5 MINUTES", "EVENTS A MINUTE", "WAITED (MEDIAN / 95%)", "RAN (MEDIAN / 95%)")
        table(columns, map(_pace_row, handled), right_aligned=columns[1:])
    hints = [f"{module} does not load: {cause}" for module, cause in report["broken"].items()]
    for each in report["consumers"]:
        if each["state"] == "removed":
            hints.append(
                f"{each['name']} no longer exists. To close what waits for it: sursa-inbox retire {each['name']}{flags}"
            )
            continue
        if planned := explanations.planned(each):
            hints.append(f"{each['name']}: {planned}, the first until {each['planned']['next_at']}.")
        if each["why"]:
            hints.append(f"{each['name']} waits: {each['why']}.")
        if behind := explanations.behind(each):
            hints.append(f"{each['name']} {behind}")
        if each["ends_at"]:
            left = span(max(datetime.fromisoformat(each["ends_at"]) - clock.now(), timedelta(0)))
            hints.append(f"If no more comes, its backlog ends in about {left}, at {each['ends_at']}.")
        if each["retrying"] or each["parked"]:
            hints.append(f"For the cause: sursa-inbox lanes --consumer {each['name']}{flags}")
    if hints:
        say("\n" + "\n".join(hints))


def _pace_row(consumer: View) -> tuple[str, ...]:
    spreads = (explanations.spread(consumer[name]) for name in ("waited", "ran"))
    return consumer["name"], explanations.throughput(consumer), *spreads


def _consumer_row(consumer: View) -> tuple[str, ...]:
    waiting, retrying, parked = (f"{consumer[name]:,}" for name in ("waiting", "retrying", "parked"))
    if not consumer["exact"]:
        waiting += "+"
    stands_still = consumer["state"] == "running" and consumer["overdue_since"]
    state = "overdue" if stands_still else consumer["state"]
    return (
        consumer_name(consumer["name"]),
        state,
        waiting,
        retrying,
        parked,
        consumer["receives_since"] or "-",
        explanations.limits(consumer) or "-",
    )
