"""The scenes, and the check of what the handlers saw against what Sursa sent."""

import json
import os
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from sursa_inbox import clock
from sursa_inbox.errors import InboxError
from sursa_inbox.model.events.stored_event import Result, State, StoredEvent, event_sort
from sursa_inbox.model.keys import object_key
from sursa_inbox.model.recovery.findings import Finding
from sursa_inbox.model.recovery.window import Progress
from sursa_inbox_tools.dev.stack import LocalStack
from sursa_inbox_tools.operations import audit
from sursa_inbox_tools.project import SHIPPED
from sursa_inbox_tools.simulator import new_secret, post, sign
from sursa_inbox_tools.wording import count

PATIENCE_SECONDS = 15

Sent = dict[str, Any]


def play(say: Callable[[str], None]) -> None:
    say("The real functions, on stand-ins for AWS, with a simulated Sursa and seven consumers:")
    say('`search` (late="skip") and `audit` (late="deliver") take every event of a card.')
    say('`notify` (rate="1/s") and `export` (batches of 4) take new cards.')
    say("`rag` is debounced, `desk` has a timer, and `pipeline` has steps.\n")
    with TemporaryDirectory() as folder, patch.dict(os.environ, DEMO_JOURNAL=f"{folder}/journal"):
        journal = Path(os.environ["DEMO_JOURNAL"])
        journal.touch()
        stack = LocalStack(SHIPPED / "template.yaml", Path(__file__).parent / "consumers", lambda _: None)
        with stack.running():
            story = Story(stack, say)
            story.duplicate()
            story.forgery()
            story.late_event()
            story.failure()
            story.outage()
            story.burst(journal)
            story.waiting(Path(f"{journal}-waiting"))
            story.report()
            story.audit()
        story.check([(consumer, event_id) for consumer, event_id, _ in _read(journal)])
    say("\nTo open the console, run `sursa-inbox dev` and follow the link that it prints.")
    say("In a clone, the command is .venv/bin/sursa-inbox. For a deployed stack, run `sursa-inbox console`.")


class Story:
    def __init__(self, stack: LocalStack, say: Callable[[str], None]) -> None:
        self._stack = stack
        self._sursa = stack.sursa
        self._say = say
        self._late: list[Sent] = []

    def duplicate(self) -> None:
        self._say("1. Card c1 is published, and Sursa delivers the event three times.")
        event = self._sursa.emit("card.published", "c1")
        for _ in range(3):
            self._sursa.redeliver(self._stack.endpoint, event["id"])
            self._sursa.deliver()
        self._say(f"   Answers: {', '.join(map(str, self._stack.endpoint.deliveries[0].answers))}")

    def forgery(self) -> None:
        self._say("2. Someone without the secret says that c1 is deleted.")
        forged = self._sursa.events[0] | {"id": "evt_forged", "type": "card.deleted"}
        body = json.dumps(forged).encode()
        status = post(
            self._stack.url, sign([new_secret()], "evt_forged", int(time.time()), body), body
        ).status
        self._say(f"   Answer: {status}")
        if status != 400 or self._row(forged):
            raise InboxError("The forged delivery got in.")

    def late_event(self) -> None:
        self._say("3. Card c2 is updated and then archived, but the update is delivered last.")
        update = self._sursa.emit(
            "card.updated", "c2", created_at=clock.now() - timedelta(minutes=1), deliver=False
        )
        archive = self._sursa.emit("card.archived", "c2")
        self._sursa.deliver()
        self._closed(archive)
        self._sursa.redeliver(self._stack.endpoint, update["id"])
        self._sursa.deliver()
        self._late.append(update)

    def failure(self) -> None:
        self._say(
            "4. Card c3 is verified and then updated. `search` fails on the first, so the second waits."
        )
        self._sursa.emit("card.verified", "c3")
        self._sursa.emit("card.updated", "c3")
        self._sursa.deliver()

    def outage(self) -> None:
        self._say("5. Four days ago the endpoint was down, and card c4 was published and updated.")
        endpoint, simulated_now = self._stack.endpoint, clock.now() - timedelta(days=4)
        self._stack.inbox.setup.progress.change(lambda _: Progress(simulated_now, simulated_now))
        with (
            patch.object(self._sursa, "now", lambda: simulated_now),
            patch.object(endpoint, "url", f"{endpoint.url}/down"),
        ):
            for event_type in ("card.published", "card.updated"):
                self._sursa.emit(event_type, "c4")
                simulated_now += timedelta(minutes=1)
            while attempt_at := self._sursa.next_attempt_at():
                simulated_now = max(simulated_now, attempt_at)
                self._sursa.deliver()
        lost = endpoint.deliveries[-2]
        self._say(
            f"   After {len(lost.answers)} attempts the first is {lost.status}, and the endpoint is {endpoint.status}."
        )
        counts = self._stack.invoke("Reconciler", {})["window"]["counts"]
        self._say(f"   The reconciler reads the feed, and recovers {counts.get('recovered', 0)} events.")
        self._say(f"   It finds that the receiver works, so the endpoint is {endpoint.status} again.")
        self._sursa.deliver()

    def burst(self, journal: Path) -> None:
        self._say("6. Cards c5 to c8 are created at once.")
        events = [self._sursa.emit("card.created", f"c{number}") for number in range(5, 9)]
        sent_at = time.time()
        self._sursa.deliver()
        for event in events:
            self._closed(event)
        limited, batched = (
            sorted({float(called_at) - sent_at for name, _, called_at in _read(journal) if name == consumer})
            for consumer in ("notify", "export")
        )
        self._say(
            f"   `notify` keeps to its rate: it is called after {', '.join(f'{s:.1f}' for s in limited)} s."
        )
        self._say(f"   `export` gets the {len(events)} events in {count(len(batched), 'call')}.")
        if any(seconds < turn for turn, seconds in enumerate(limited)):
            raise InboxError("`notify` was called more often than once a second.")

    def waiting(self, journal: Path) -> None:
        emit = self._sursa.emit
        saves = [emit("card.updated", "c9") for _ in range(3)]
        asked = [emit("question.unanswered", name) for name in ("q1", "q2")]
        emit("question.answered", "q1")
        read = emit("announcement.read", "a1")
        self._sursa.deliver()
        for event in (*saves, *asked, read):
            self._closed(event)

        def handled(what: str, events: list[Sent]) -> list[Sent]:
            lines = _read(journal)
            return [event for event in events for line in lines if line == [what, event["id"]]]

        embedded, paged = handled("embed", saves), handled("page", asked)
        translated, notified = handled("translate", [read]), handled("notify", [read])
        self._say("7. Card c9 is saved three times in a row.")
        self._say(f"   `rag` waits until it is quiet, and embeds it in {count(len(embedded), 'call')}.")
        self._say("8. Questions q1 and q2 are asked, and q1 is answered.")
        self._say(f"   After 3 s, `desk` pages for {', '.join(each['object']['id'] for each in paged)}.")
        self._say("9. `pipeline` translates an announcement, and then fails to notify the team.")
        self._say(
            f"   It takes {count(len(notified), 'attempt')}, and {count(len(translated), 'translation')}."
        )
        if (embedded, paged, len(translated), len(notified)) != (saves[-1:], asked[1:], 1, 2):
            raise InboxError("A debounce, a timer or a step did not do as it should.")

    def audit(self) -> None:
        findings: list[Finding] = []
        summary = audit.apply(audit.plan(self._stack.for_operator()), findings.append, lambda _: None)
        if findings:
            raise InboxError(f"The audit found: {', '.join(f'{each.id} {each.kind}' for each in findings)}.")
        compared = count(summary.counts.total(), "event")
        self._say(
            f"\n`sursa-inbox audit` compares Sursa's feed with the inbox: {compared}, and nothing is wrong."
        )

    def report(self) -> None:
        rows = [(event, self._closed(event)) for event in self._of_cards]
        self._say(f"\n{'Card':<6}{'Event':<16}{'Came by':<10}{'search':<20}audit")
        for event, row in rows:
            search, audited = (_outcome(row.results[name]) for name in ("search", "audit"))
            self._say(f"{event['object']['id']:<6}{event['type']:<16}{row.source:<10}{search:<20}{audited}")

    def check(self, journal: list[tuple[str, ...]]) -> None:
        sent = self._of_cards
        on_time = [event for event in sent if event not in self._late]
        cards = {event["id"]: event["object"]["id"] for event in sent}
        new = [event for event in sent if event["type"] == "card.created"]
        due = {"search": on_time, "audit": on_time + self._late, "notify": new, "export": new}
        for consumer, events in due.items():
            saw = [event_id for name, event_id in journal if name == consumer]
            expected = [event["id"] for event in events]
            # A stable sort keeps the order within each card, which is the order that is promised.
            if sorted(saw, key=lambda i: cards.get(i, "")) != sorted(expected, key=cards.__getitem__):
                raise InboxError(f"`{consumer}` saw {saw}, but should have seen {expected}.")
        self._say(
            f"Checked against the {len(sent)} card events that Sursa recorded: none lost, repeated or reordered."
        )

    @property
    def _of_cards(self) -> list[Sent]:
        return [event for event in self._sursa.events if event["object"]["type"] == "card"]

    def _row(self, event: Sent) -> StoredEvent | None:
        partition = object_key(event["object"]["type"], event["object"]["id"])
        return self._stack.inbox.events.get((partition, event_sort(event["id"])))

    def _closed(self, event: Sent) -> StoredEvent:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            if (row := self._row(event)) and row.state is State.CLOSED and not row.is_unfinished:
                return row
            time.sleep(0.1)
        raise InboxError(
            f"{event['type']} on {event['object']['id']} was not handled in {PATIENCE_SECONDS} s."
        )


def _read(journal: Path) -> list[list[str]]:
    """The words of each line, as `note` in the demo's consumers writes them."""
    return [line.split() for line in journal.read_text().splitlines()]


def _outcome(result: Result) -> str:
    if result.outcome == "late":
        return "skipped as late"
    if result.order == "late":
        return "done, flagged late"
    return f"done on attempt {result.attempts}" if result.attempts > 1 else result.outcome
