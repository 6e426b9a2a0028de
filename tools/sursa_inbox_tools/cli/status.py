"""`sursa-inbox status`."""

import json
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from itertools import islice

import click

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.consumers.calls import Catalog, Failed
from sursa_inbox.errors import InboxError
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.keys import stamp
from sursa_inbox.model.stored_event import UNLOADED, Source
from sursa_inbox.storage.breakers import breaker_in
from sursa_inbox.storage.event_rows import DueCategory
from sursa_inbox.storage.pauses import paused_in
from sursa_inbox_tools.cli import options
from sursa_inbox_tools.operations.selection import DUE_CATEGORIES
from sursa_inbox_tools.operations.survey import Survey, state_of
from sursa_inbox_tools.operations.views import View, consumer_name
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import plain, progress, say
from sursa_inbox_tools.wording import count, moment, span

BARS = "▁▂▃▄▅▆▇█"
OVERDUE = timedelta(minutes=5)
COUNTED_LANES = 100  # for each consumer. Counting a lane's events takes a call.
LOOK_FOR_A_DELIVERY = 20_000


@click.command(short_help="One screen: the endpoint, recovery, and each consumer.")
@options.json_option
@options.with_stack
def status(stack: Stack, as_json: bool) -> None:
    """Show the endpoint, the last delivery, the checkpoint, the last day, and what waits for each consumer.

    \b
    Examples:
      sursa-inbox status
      sursa-inbox status --config-env production --json
    """
    inbox, now = stack.inbox, clock.now()
    with progress() as show:
        show("Looking")
        try:
            catalog = stack.catalog
        except (InboxError, *AWS_ERRORS) as error:
            catalog = Catalog(broken={"the processor": Failed(str(error), "")})
        hours = [
            (now - timedelta(hours=n), now - timedelta(hours=n - 1, microseconds=n > 1))
            for n in range(24, 0, -1)
        ]
        report = {
            "stack": stack.name,
            **_endpoint(inbox),
            "events": {name: inbox.due_index.count(category) for name, category in DUE_CATEGORIES.items()},
            "overdue_since": _overdue_since(inbox),
            "last_day": [inbox.history.count_received(*hour) for hour in hours],
            "consumers": _consumers(inbox, catalog),
            "broken": {module: failure.cause for module, failure in catalog.broken.items()},
            "jobs": [
                {"id": job.id, "consumer": job.consumer, "started": job.started, "total": job.total}
                for job in inbox.jobs.running()
            ],
        }
    if as_json:
        click.echo(json.dumps(report))
    else:
        _print_endpoint(report)
        _print_consumers(report, stack.flags)


def _overdue_since(inbox: Inbox) -> str | None:
    """The sweeper moves every due time on within a minute, so an old one shows that it does not."""
    last = stamp(clock.now() - OVERDUE)
    firsts = (
        next(inbox.due_index.list(category, last=last, page=1), None)
        for category in (DueCategory.EVENTS, DueCategory.LANES)
    )
    return min((moment(datetime.fromisoformat(each.due)) for each in firsts if each), default=None)


def _endpoint(inbox: Inbox) -> View:
    connection, checked = inbox.setup.connection.read(), inbox.setup.progress.read()
    arrivals = islice(inbox.history.received(newest_first=True), LOOK_FOR_A_DELIVERY)
    last = next(
        (each for each in arrivals if each.source is Source.DELIVERY and each.type != "inbox.probe"), None
    )
    endpoint = None
    if connection and connection.live:
        seen = connection.seen.status if connection.seen else None
        endpoint = {
            "id": connection.endpoint_id,
            "url": connection.url,
            "status": seen,
            "trouble": connection.trouble,
        }
    gap = checked.gap if checked else None
    return {
        "endpoint": endpoint,
        "last_delivery": {"at": moment(last.received_at), "type": last.type} if last else None,
        "recovery": {
            "on": bool(connection and connection.live and connection.admin_key_in_aws),
            "checkpoint": moment(checked.checkpoint) if checked else None,
            "problem": checked.problem if checked else None,
            "gap": {"from": moment(gap.start), "to": moment(gap.end)} if gap else None,
        },
    }


def _consumers(inbox: Inbox, catalog: Catalog) -> list[View]:
    flags = inbox.flags.read()
    tallies: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for lane in Survey(inbox).lanes():
        tally = tallies[lane.consumer]
        tally.update(["lanes", "retrying" if state_of(lane) == "resting" else state_of(lane)])
        counted = tally["lanes"] <= COUNTED_LANES
        tally["waiting"] += inbox.history.count_waiting(lane.partition, lane.consumer) if counted else 1

    def state(name: str) -> str:
        if name not in catalog.specs:
            return "not loaded" if catalog.broken or name == UNLOADED else "removed"
        breaker_open_until = breaker_in(flags, name).open_until
        return (
            "paused"
            if name in paused_in(flags)
            else "resting"
            if breaker_open_until and breaker_open_until > clock.now()
            else "running"
        )

    return [
        {"name": name, "state": state(name), "exact": tallies[name]["lanes"] <= COUNTED_LANES}
        | {column: tallies[name][column] for column in ("waiting", "retrying", "parked")}
        for name in sorted({*catalog.specs, *tallies})
    ]


def _print_endpoint(report: View) -> None:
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
    chart = "".join(BARS[(number * len(BARS) - 1) // max(hours)] if number else "·" for number in hours)
    lines += [("Last 24 hours", f"{chart}  {count(sum(hours), 'event')}, at most {max(hours):,} an hour")]
    lines += [("Events", ", ".join(f"{number:,} {name}" for name, number in report["events"].items()))]
    lines += [
        ("Job", "{id} for {consumer}: {started:,} of {total:,} started".format_map(job))
        for job in report["jobs"]
    ]
    if since := report["overdue_since"]:
        lines += [
            ("Sweeper", f"stopped or behind: work has been due for {age(since)}. See `sam logs -n Sweeper`.")
        ]
    for label, text in lines:
        if text:
            click.echo(plain(f"{label:<15}{text}"))


def _print_consumers(report: View, flags: str) -> None:
    width = max((len(consumer_name(each["name"])) for each in report["consumers"]), default=0)
    row = f"{{:<{max(width, 13)}}}  {{:<12}}{{:>16}}{{:>16}}{{:>14}}".format
    say("\n" + row("CONSUMER", "STATE", "EVENTS WAITING", "LANES RETRYING", "LANES PARKED"))
    hints = [f"{module} does not load: {cause}" for module, cause in report["broken"].items()]
    for each in report["consumers"]:
        waiting = f"{each['waiting']:,}{'' if each['exact'] else '+'}"
        say(
            row(
                consumer_name(each["name"]),
                each["state"],
                waiting,
                f"{each['retrying']:,}",
                f"{each['parked']:,}",
            )
        )
        if each["state"] == "removed":
            hints.append(
                f"{each['name']} no longer exists. To close what waits for it: sursa-inbox retire {each['name']}{flags}"
            )
        elif each["retrying"] or each["parked"]:
            hints.append(f"For the cause: sursa-inbox lanes --consumer {each['name']}{flags}")
    if hints:
        say("\n" + "\n".join(hints))
