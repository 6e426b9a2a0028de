"""Reaching a stack from the command line."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import urllib3

from sursa_inbox.aws.clients import Clients
from sursa_inbox.aws.inbox import Inbox, Resources
from sursa_inbox.errors import InboxError

FAKE_AWS = {
    "AWS_ACCESS_KEY_ID": "local",
    "AWS_SECRET_ACCESS_KEY": "local",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


@dataclass
class Stack:
    name: str
    outputs: dict[str, str]
    clients: Clients
    local_aws: str | None = None  # moto's address, under `dev`

    @cached_property
    def inbox(self) -> Inbox:
        names = ("Table", "Queue", "Bucket", "SigningSecret", "RetentionDays")
        return Inbox(Resources(self.name, *(self.outputs[name] for name in names)), self.clients)

    def invoke(self, function: str, payload: Any) -> Any:
        reply = self.clients["lambda"].invoke(
            FunctionName=self.outputs.get(function, function), Payload=json.dumps(payload)
        )
        result = json.load(reply["Payload"])
        if "FunctionError" in reply:
            raise InboxError(result.get("errorMessage", f"The {function.lower()} failed."))
        return result


def local_stack(port: int) -> Stack:
    try:
        found = urllib3.request("GET", f"http://127.0.0.1:{port}/stack", timeout=5, retries=False).json()
        name, outputs, url = found["stack"], found["outputs"], found["aws"]
    except (urllib3.exceptions.HTTPError, ValueError, KeyError, TypeError):
        raise InboxError(
            f"No `sursa-inbox dev` answers on port {port}. Start one, or name its port with --local."
        ) from None
    for variable in ("AWS_PROFILE", "AWS_DEFAULT_PROFILE"):
        os.environ.pop(variable, None)
    os.environ.update(FAKE_AWS | {"no_proxy": f"127.0.0.1,{os.environ.get('no_proxy', '')}"})
    return Stack(name, outputs, Clients(endpoint_url=url), url)
