"""boto3 clients, each made on first use."""

import os
import re
from threading import Lock
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from sursa_inbox.aws.shortcuts import add_shortcuts

AWS_ERRORS = (BotoCoreError, ClientError)


def _config(connect: float, read: float, attempts: int) -> Config:
    return Config(
        max_pool_connections=64,
        connect_timeout=connect,
        read_timeout=read,
        retries={"mode": "standard", "total_max_attempts": attempts},
        # Work that botocore would repeat for each call. AWS checks the parameters too.
        parameter_validation=False,
        user_agent="sursa-inbox",
        inject_host_prefix=False,
        disable_request_compression=True,
    )


# botocore's defaults wait a minute a try. Sursa waits 10 s for the receiver's whole answer.
SHORT_TIMEOUTS = _config(connect=1, read=1.5, attempts=2)
DEFAULT_TIMEOUTS = _config(connect=2, read=5, attempts=4)
# An invoked function may take minutes, and must not be started twice.
INVOKE_TIMEOUTS = _config(connect=5, read=900, attempts=1)


class Clients:
    def __init__(
        self, *, short_timeouts: bool = False, endpoint_url: str | None = None, **session: Any
    ) -> None:
        self.session = boto3.Session(**session)
        self._config = SHORT_TIMEOUTS if short_timeouts else DEFAULT_TIMEOUTS
        self._endpoint_url = endpoint_url or os.environ.get("INBOX_AWS_ENDPOINT") or None
        self._made: dict[str, Any] = {}
        self._lock = Lock()  # a session is not safe between threads; its clients are

    def __getitem__(self, service: Any) -> Any:
        with self._lock:
            if service not in self._made:
                self._made[service] = self.session.client(
                    service,
                    config=INVOKE_TIMEOUTS if service == "lambda" else self._config,
                    endpoint_url=self._endpoint_url,
                )
                add_shortcuts(self._made[service], service)
            return self._made[service]


def advice(error: Exception) -> str:
    """What a person can do about an error from AWS."""
    if is_access_denied(error):
        return (
            "Your AWS role needs the stack's OperatorPolicy, and SetupPolicy for the commands that set it up. "
            "ViewerPolicy is enough to look, and changes nothing."
        )
    if needs_sign_in(error):
        return "Sign in to AWS, name a profile with --profile, or use --local PORT for a running `dev`."
    return ""


def is_access_denied(error: Exception) -> bool:
    return isinstance(error, ClientError) and "AccessDenied" in error_code(error)


def needs_sign_in(error: Exception) -> bool:
    code = error_code(error) if isinstance(error, ClientError) else type(error).__name__
    return bool(re.search("Credential|Token|UnrecognizedClient|Profile|LoginRefresh", code))


def error_code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")
