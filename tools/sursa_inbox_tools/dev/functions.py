"""Runs the Lambda entry points in this process."""

from base64 import b64encode
from collections.abc import Mapping
from datetime import timedelta
from importlib.util import module_from_spec, spec_from_file_location
from typing import Any

from sursa_inbox import clock
from sursa_inbox_tools.dev.template import Template
from sursa_inbox_tools.project import SHIPPED


class Invocation:
    """The part of Lambda's context that the functions use."""

    def __init__(self, seconds: float) -> None:
        self._deadline = clock.now() + timedelta(seconds=seconds)

    def get_remaining_time_in_millis(self) -> int:
        return int((self._deadline - clock.now()).total_seconds() * 1000)


class Functions:
    def __init__(self, template: Template, processor_seconds: float | None = None) -> None:
        self._timeouts = dict[str, float](template.timeouts())
        self.modules: dict[str, Any] = {}
        for name in self._timeouts:
            path = SHIPPED / "functions" / name.lower() / f"{name.lower()}.py"
            if path.is_file() and (spec := spec_from_file_location(name.lower(), path)) and spec.loader:
                self.modules[name] = module_from_spec(spec)
                spec.loader.exec_module(self.modules[name])
        if processor_seconds:
            self._timeouts["Processor"] = processor_seconds

    def invoke(self, name: str, payload: Any) -> Any:
        return self.modules[name].handle(payload, Invocation(self._timeouts[name]))


def api_request(headers: Mapping[str, str], body: bytes | str) -> dict[str, Any]:
    """A delivery as an HTTP API hands it to Lambda."""
    return {
        "version": "2.0",
        "routeKey": "POST /sursa",
        "rawPath": "/sursa",
        "headers": {name.lower(): value for name, value in headers.items()},
        "requestContext": {"http": {"method": "POST", "path": "/sursa"}},
        "body": body if isinstance(body, str) else b64encode(body).decode(),
        "isBase64Encoded": not isinstance(body, str),
    }


def queue_batch(bodies: list[str]) -> dict[str, Any]:
    return {"Records": [{"eventSource": "aws:sqs", "body": body} for body in bodies]}
