"""Step Functions."""

import json
from typing import Any

from sursa_inbox.aws.clients import Clients


class Execution:
    def __init__(self, clients: Clients, machine: str, name: str, request: dict[str, Any]) -> None:
        """Starts it."""
        self._client = clients["stepfunctions"]
        started = self._client.start_execution(stateMachineArn=machine, name=name, input=json.dumps(request))
        self._arn = started["executionArn"]

    def failure(self) -> str | None:
        """Why it has ended badly, if it has."""
        try:
            reply = self._client.describe_execution(executionArn=self._arn)
        except self._client.exceptions.ExecutionDoesNotExist:
            return None  # the call is eventually consistent, and this execution has only just started
        if reply["status"] in ("RUNNING", "SUCCEEDED"):
            return None
        cause = str(reply.get("cause") or reply["status"])
        try:
            return str(json.loads(cause)["errorMessage"])
        except (ValueError, KeyError, TypeError):
            return cause
