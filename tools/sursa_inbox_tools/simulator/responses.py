"""HTTP responses, in both directions."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Response:
    """Status 0 stands for no response at all."""

    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""


NO_RESPONSE = 0


def encode(document: Json) -> bytes:
    return json.dumps(document, separators=(",", ":"), ensure_ascii=False).encode()


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def reply(document: Json, status: int = 200) -> Response:
    return Response(status, {"content-type": "application/json"}, encode(document))


class Refusal(Exception):
    """Ends an API call with a response in Sursa's error format."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.response = reply({"error": {"code": code, "message": message}}, status)


def invalid(message: str) -> Refusal:
    return Refusal(400, "request.invalid", message)


def not_found(what: str) -> Refusal:
    return Refusal(404, "resource.not_found", f"There is no such {what}.")
