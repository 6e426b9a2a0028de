"""Making up an event for a running `dev`."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sursa_inbox import clock
from sursa_inbox.errors import InboxError
from sursa_inbox.model.endpoint.signatures import read_secrets
from sursa_inbox.model.keys import object_key
from sursa_inbox.model.messages import Notice
from sursa_inbox_tools.dev.functions import api_request, queue_batch
from sursa_inbox_tools.simulator import post, sign
from sursa_inbox_tools.stack_lookup import Stack


@dataclass(frozen=True)
class Request:
    type: str
    subject: tuple[str, str]
    data: dict[str, Any] | None = None
    duplicate: bool = False
    late: bool = False
    thin: bool = False
    missed: bool = False  # it goes into the feed, and is not delivered
    folder: Path | None = None  # files for `sam local invoke` go here, and nothing is sent


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    request: Request
    secret: str = field(repr=False)


@dataclass(frozen=True)
class Result:
    event_ids: list[str]
    files: list[str] = field(default_factory=list)


def plan(stack: Stack, request: Request) -> Plan:
    if request.missed and not stack.simulated:
        raise InboxError("--missed needs the simulated Sursa. Start `dev` without SURSA_API_URL.")
    return Plan(stack, request, signing_secret(stack))


def apply(plan: Plan, report: Callable[[str], None]) -> Result:
    """Reports each delivery, with the receiver's status code."""
    request = plan.request
    payload = {name: getattr(request, name) for name in ("type", "subject", "late", "missed", "data")}
    events = plan.stack.invoke("Trigger", payload)
    if not (ids := [event["id"] for event in events]):
        report(
            f"Not sent: the scope of `dev` leaves out this {request.type}, so Sursa has it only in its feed."
        )
        return Result(ids)
    if request.missed:
        return Result(ids)
    if request.folder:
        body = _body(request, events[-1])
        delivery = api_request(_headers(plan.secret, ids[-1], body.encode()), body)
        return Result(ids, _write(request.folder, plan.stack, delivery, object_key(*request.subject)))
    for event in [*events, events[-1]] if request.duplicate else events:
        status = deliver(plan.stack, plan.secret, event["id"], _body(request, event).encode())
        report(f"{status} {request.type} {':'.join(request.subject)} {event['id']} at {event['created_at']}")
        check_taken(status)
    return Result(ids)


def signing_secret(stack: Stack) -> str:
    return read_secrets(stack.inbox.signing_secret.read())[0].text


def deliver(stack: Stack, secret: str, event_id: str, body: bytes) -> int:
    """Returns the receiver's status code."""
    return post(stack.outputs["WebhookUrl"], _headers(secret, event_id, body), body).status


def check_taken(status: int) -> None:
    if status != 204:
        raise InboxError("The receiver did not take the event. The output of `dev` says why.")


def aws_url_in_container(stack: Stack) -> str:
    return str(stack.local_aws).replace("127.0.0.1", "host.docker.internal")


def _body(request: Request, event: dict[str, Any]) -> str:
    if request.thin:
        event = {name: value for name, value in event.items() if name != "data"} | {"payload": "thin"}
    return json.dumps(event)


def _headers(secret: str, event_id: str, body: bytes) -> dict[str, str]:
    return sign([secret], event_id, int(clock.now().timestamp()), body) | {"content-type": "application/json"}


def _write(folder: Path, stack: Stack, delivery: dict[str, Any], partition: str) -> list[str]:
    names = {f"INBOX_{name.upper()}": value for name, value in vars(stack.inbox.resources).items()}
    files = {
        "delivery.fresh.json": delivery,
        "notice.fresh.json": queue_batch([Notice(partition).body]),
        "env.json": {"Parameters": names | {"INBOX_AWS_ENDPOINT": aws_url_in_container(stack)}},
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=2) + "\n")
    return list(files)
