"""Secrets Manager."""

from datetime import datetime, timedelta

from botocore.exceptions import ClientError

from sursa_inbox import clock, threads
from sursa_inbox.aws.clients import AWS_ERRORS, Clients, error_code
from sursa_inbox.errors import SecretError
from sursa_inbox.telemetry import cause

BLANK = " "  # Secrets Manager takes no empty value
MAX_AGE = timedelta(seconds=30)
LONGEST_USE = timedelta(seconds=60)  # even if rereads fail, a leaked secret is refused after this
BETWEEN_READS = timedelta(seconds=3)


class Secret:
    def __init__(self, clients: Clients, arn: str) -> None:
        self._clients = clients
        self.arn = arn

    def read(self) -> str:
        """The value, or "" if it has none yet."""
        try:
            reply = self._clients["secretsmanager"].get_secret_value(SecretId=self.arn)
        except ClientError as error:
            if error_code(error) == "ResourceNotFoundException":
                return ""
            raise
        return str(reply.get("SecretString", ""))

    def write(self, value: str) -> None:
        self._clients["secretsmanager"].put_secret_value(SecretId=self.arn, SecretString=value)


class CachedSecret:
    """A secret that is read at a bounded rate, however often it is asked for and however the reads end."""

    def __init__(self, secret: Secret) -> None:
        self._secret = secret
        self._lock = threads.lock()
        self._value = ""
        self._failure = ""
        self._read_at: datetime | None = None
        self._tried_at: datetime | None = None

    def forget(self) -> None:
        with self._lock:
            self._read_at = self._tried_at = None

    def read(self, *, refresh: bool = False) -> str:
        """Pass `refresh` when the cached value did not work, since a newer one may be stored."""
        with self._lock:
            wanted = refresh or not self._value or not _within(self._read_at, MAX_AGE)
            if wanted and not _within(self._tried_at, BETWEEN_READS):
                self._tried_at = clock.now()
                try:
                    self._value, self._read_at = self._secret.read(), self._tried_at
                except AWS_ERRORS as error:
                    self._failure = cause(error)
            if not _within(self._read_at, LONGEST_USE):
                raise SecretError(f"Secrets Manager did not give the secret: {self._failure}.")
            return self._value


def _within(moment: datetime | None, span: timedelta) -> bool:
    return moment is not None and abs(clock.now() - moment) < span
