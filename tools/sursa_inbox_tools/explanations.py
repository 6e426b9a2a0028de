"""What the command and the console both say of the values that operations return."""

import json
import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from sursa_inbox.model.consumers.pace import Limit
from sursa_inbox.model.events.stored_event import REMEMBERED_RUNS
from sursa_inbox.model.lanes.attempts import REMEMBERED_FAILURES
from sursa_inbox.model.recovery.findings import Finding, Outcome
from sursa_inbox.recovery.audit import ANSWERS as BY_VERDICT
from sursa_inbox.recovery.audit import Answer
from sursa_inbox_tools.operations.blind_spans import acceptance_in_words
from sursa_inbox_tools.operations.views import View, consumer_name
from sursa_inbox_tools.wording import count, seconds, span

JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|{\s*}|\[\s*]|[-\w.+]+|\S')
ANSWERS = {
    Answer.UNKNOWN: "It is unknown to Sursa: the id is wrong, or the event is older than the feed's 30 days.",
    Answer.OUT_OF_SCOPE: "It is outside the scope of this endpoint.",
    Answer.NOT_SENT: "It was not sent to this endpoint: Sursa made no delivery of it.",
    Answer.NO_RECORD: "Sursa lists no delivery, but nothing vouches for that time, so it may be a loss. To bring "
    "it in or accept that, see: sursa-inbox status{flags}",
    Answer.MISSED: "It was missed, and the next run of recovery will not bring it. Once it is 15 minutes old, this "
    "will: sursa-inbox reconcile --since {created_at}{flags}",
    Answer.ACCEPTED: "It never ran, and its loss is accepted.",
    Answer.ON_ITS_WAY: "It is on its way: a delivery or recovery will bring it. Once it is in the feed and "
    "15 minutes old, you can also fetch it with: sursa-inbox reconcile --since 30d{flags}",
}
MEANINGS = {
    Outcome.MISSING: "meant for this endpoint, and not here",
    Outcome.WITHHELD: "no delivery is listed, and nothing vouches for that time, so it may be a loss",
    Outcome.ACCEPTED: "it never ran, and its loss is accepted",
    Outcome.UNFINISHED: "waits for the processor",
    Outcome.NOT_IN_FEED: "delivered, but Sursa does not know it",
    Outcome.DIFFERS: "the stored body is not the feed's",
}
NOT_SENT = "Sursa did not send it to this endpoint"
FORGERY = 'If Sursa did not send it, the signing secret has leaked. See "A leaked secret" in the runbook.'
NEXT = {
    Outcome.MISSING: "To recover what is missing: sursa-inbox reconcile --since 30d{flags}",
    Outcome.WITHHELD: "To bring in what may be lost: sursa-inbox reconcile{flags}, and then the command that it "
    "prints. To accept a loss: sursa-inbox accept-loss ID --reason TEXT{flags}",
    Outcome.UNFINISHED: "To see what is stuck: sursa-inbox lanes{flags}",
    Outcome.NOT_IN_FEED: FORGERY,
    Outcome.DIFFERS: FORGERY,
}
ACTION_OUTCOMES = {
    "started": "not known to have completed",
    "too-late": "too late: the call had begun, and succeeded",
}
LIMITS = {
    Limit.RATE: "its rate. Raise `rate=`, if its destination allows",
    Limit.CONCURRENCY: "its concurrency. Raise `concurrency=`, if its destination allows",
    Limit.HANDLER: "its handler. Make that quicker, or have it take batches",
    Limit.MEMORY: "the memory, which has no room for more of its processes. Raise `ProcessorMemory`",
    Limit.PROCESSORS: "the processors. Raise `ProcessorConcurrency`, or `ProcessorMemory` for more CPU",
}


def answer(event: View, flags: str) -> str:
    """Why an event is withheld or not stored, and what to do about it."""
    text = ANSWERS[event.get("answer") or BY_VERDICT[event["verdict"]]].format(
        flags=flags, created_at=event["created_at"]
    )
    return f"{text} {acceptance_in_words(event['acceptance'])}" if event["acceptance"] else text


def meaning(finding: Finding, label: Callable[[str], str] = str) -> str:
    if finding.consumers:
        return f"waits for {', '.join(consumer_name(label(name)) for name in finding.consumers)}"
    return MEANINGS[finding.kind] if finding.fails or finding.kind is Outcome.ACCEPTED else NOT_SENT


def limits(consumer: View) -> str:
    batch = consumer["batch"] or {}
    limits: list[Any] = [
        consumer["rate"],
        consumer["concurrency"] and f"{consumer['concurrency']} at once",
        batch and f"batches of {batch['size']:,}",
        batch.get("wait") and f"filled for up to {span(timedelta(seconds=batch['wait']))}",
    ]
    return ", ".join(filter(None, limits))


def behind(consumer: View) -> str | None:
    return f"is behind. The limit is {LIMITS[consumer['limited_by']]}." if consumer["limited_by"] else None


def throughput(consumer: View) -> str:
    number = consumer["events_a_minute"]
    text = f"{number:,.0f}" if number >= 5 else f"{number:g}"
    return f"about {text}" if consumer["sampled"] and number else text


def spread(found: View | None) -> str:
    return f"{seconds(found['median'])} / {seconds(found['p95'])}" if found else "-"


def timing(attempt: View) -> str | None:
    is_timed = attempt.get("ran") is not None
    return f"waited {seconds(attempt['waited'])}, ran {seconds(attempt['ran'])}" if is_timed else None


def runs_not_kept(result: View) -> str | None:
    first = (result.get("earlier") or [result])[0].get("run", 1)
    return (
        f"{count(first - 1, 'earlier run')} not kept: an event keeps {REMEMBERED_RUNS} before its last."
        if first > 1
        else None
    )


def errors_not_kept(result: View) -> str | None:
    number = result["errors_not_kept"]
    return (
        f"{count(number, 'earlier failure')} not kept: a run keeps its last {REMEMBERED_FAILURES}."
        if number and result["errors"]
        else None
    )


def indented(text: str) -> str:
    """Indent JSON token by token, since parsing and dumping it would rewrite numbers and drop repeated keys."""
    try:
        json.loads(text, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return text
    parts, depth = [], 0
    for token in JSON_TOKEN.findall(text):
        depth += (token in ("{", "[")) - (token in ("}", "]"))
        if token in ("{", "[", ","):
            parts.append(f"{token}\n{'  ' * depth}")
        elif token in ("}", "]"):
            parts.append(f"\n{'  ' * depth}{token}")
        elif "\\" in token:
            parts.append(json.dumps(json.loads(token), ensure_ascii=False))
        else:
            parts.append(": " if token == ":" else token[0] + token[-1] if token[0] in "{[" else token)
    return "".join(parts)


def planned(consumer: View) -> str | None:
    """What waits on purpose, from a consumer's entry in `status`."""
    objects, exact = consumer["planned"]["objects"], consumer["planned"]["exact"]
    verb = "waits" if objects == 1 else "wait"
    text = f"{'' if exact else 'at least '}{count(objects, 'object')} {verb} on purpose, for a debounce or a timer"
    return text if objects else None
