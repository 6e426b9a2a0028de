"""`sursa-inbox audit`."""

import json
from dataclasses import replace
from datetime import datetime

import click

from sursa_inbox.model.recovery.comparison import DAY
from sursa_inbox.model.recovery.findings import Finding, Outcome
from sursa_inbox_tools import explanations
from sursa_inbox_tools.cli.options import WHEN, json_option, with_stack
from sursa_inbox_tools.operations import audit as operation
from sursa_inbox_tools.operations import blind_spans, mirrors
from sursa_inbox_tools.operations.names import Names
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import progress, say
from sursa_inbox_tools.wording import count, moment

RECEIPTS_ONLY = (
    "Your AWS role may not have Sursa's feed read, so this shows only the daily receipts. For a comparison now, "
    "use the stack's OperatorPolicy, or set SURSA_ADMIN_KEY."
)


@click.command()
@click.option(
    "--since", type=WHEN, help="Created from this date or time (UTC), or this far back.  [default: 30d]"
)
@click.option("--until", type=WHEN, help="Created before then.")
@json_option
@with_stack
def audit(stack: Stack, since: datetime | None, until: datetime | None, as_json: bool) -> None:
    """List the events that are missing, withheld, unfinished, not in Sursa's feed, or different from it.

    It changes nothing. It exits with 1 for any finding but an event that Sursa chose not to send or whose
    loss is accepted, for a missing receipt, and if it can vouch for no day of the span. Days that the feed has
    forgotten are answered from their receipts. With no span given, older possible losses count too.

    \b
    Examples:
      sursa-inbox audit --since 24h
      sursa-inbox audit --since 2026-11-01 --until 2026-12-01 --json
    """
    plan = operation.plan(stack, since, until)
    hints: dict[str, None] = {}

    if plan.receipts_only:
        say(RECEIPTS_ONLY, err=True)
    names = Names(stack)

    def found(finding: Finding) -> None:
        if finding.fails:
            hints[explanations.NEXT[finding.kind].format(flags=stack.flags)] = None
        finding = replace(finding, consumers=tuple(map(names.label, finding.consumers)))
        say(_as_json(finding) if as_json else _line(finding))

    with progress() as report:
        summary = operation.apply(plan, found, report)
    if as_json:
        click.echo(json.dumps(_summary_fields(plan, summary)))
    else:
        _print_summary(plan, summary)
        for hint in hints:
            say(hint, err=True)
    if summary.fails:
        raise click.exceptions.Exit(1)


def _as_json(finding: Finding) -> str:
    fields = {"finding": finding.kind, "id": finding.id, "type": finding.type}
    rest = {"created_at": moment(finding.created_at), "fails": finding.fails, "consumers": finding.consumers}
    return json.dumps(fields | rest)


def _line(finding: Finding) -> str:
    kind, meaning = finding.kind.replace("_", " "), explanations.meaning(finding)
    return f"{kind:<11} {finding.id:<36} {finding.type:<19} {moment(finding.created_at)}  {meaning}"


def _summary_fields(plan: operation.Plan, summary: operation.Summary) -> dict[str, object]:
    return {
        "from": moment(plan.span.start),
        "to": moment(plan.span.end),
        **{outcome.value: summary.counts[outcome] for outcome in Outcome},
        "failing": summary.failing,
        "unlisted": summary.unlisted,
        "receipts": [str(receipt.day) for receipt in plan.receipts],
        "unvouched": [{"from": str(first), "to": str(last)} for first, last in plan.unvouched],
        "missing_receipts": [str(day) for day in summary.missing_receipts],
        "lost_spans": [blind_spans.view(span, plan.stack.flags) for span in summary.lost_spans],
        "mirrors": summary.mirrors,
        "acceptances": [blind_spans.acceptance_view(each) for each in summary.acceptances],
    }


def _print_summary(plan: operation.Plan, summary: operation.Summary) -> None:
    if plan.receipts:
        days = f"{plan.receipts[0].day} to {plan.receipts[-1].day}"
        why = "" if plan.receipts_only else ", which the feed has forgotten"
        say(f"Read {count(len(plan.receipts), 'receipt')} of whole days, {days}{why}.")
    if plan.live:
        say(f"Compared the feed with the inbox from {moment(plan.live.start)} to {moment(plan.live.end)}.")
    parts = [f"{summary.counts[each]:,} {each.replace('_', ' ')}" for each in Outcome if summary.counts[each]]
    say(count(summary.counts.total(), "event") + (f": {', '.join(parts)}." if parts else "."))
    if summary.unlisted:
        say(f"The receipts count {count(summary.unlisted, 'more finding')} than they name.")
    for first, last in plan.unvouched:
        days = f"{first}" if first == last else f"{first} to {last}"
        why = "" if plan.receipts_only else "the feed has forgotten, and "
        say(f"Cannot vouch for {days}: {why}there is no receipt.")
    for mirror in summary.mirrors:
        say("\n".join(mirrors.lines(mirror)))
        if mirror["overdue"]:
            say(f"The audit fails on {mirror['name']}, which has not been compared for over a day.")
    for acceptance in summary.acceptances:
        say(blind_spans.acceptance_in_words(blind_spans.acceptance_view(acceptance)))
    for span in summary.lost_spans:
        say(blind_spans.in_words(blind_spans.view(span, plan.stack.flags)))
    if owed := summary.missing_receipts:
        say(
            f"The audit fails on {count(len(owed), 'day')} on which the daily pass could run, and left no receipt. "
            f"To accept that: sursa-inbox accept-loss --since {owed[0]} --until {owed[-1] + DAY} "
            f"--reason TEXT{plan.stack.flags}"
        )
    if summary.failing:
        say(f"The audit fails on {count(summary.failing, 'event')}.")
    elif not summary.fails:
        other = " else" if summary.acceptances else ""
        say(f"Nothing{other} is wrong{' on the other days' if plan.unvouched else ''}.")
