"""The user's own queues and buses, which events are forwarded to."""

from datetime import datetime
from functools import cache
from typing import Any

from botocore.exceptions import ClientError

from sursa_inbox.aws.clients import Clients, error_code
from sursa_inbox.errors import ForwardError
from sursa_inbox.unlogged import unlogged

_ABOUT_THE_MESSAGE = ("InvalidMessageContents", "InvalidParameterValue", "ValidationException", "413")


class Refused(ForwardError):
    """The same message will be refused again."""


class Queue:
    def __init__(self, url: str, region: str | None) -> None:
        self._url, self._region = url, region

    def send(self, text: str, **options: str) -> None:
        _send(_clients(self._region)["sqs"].send_message, QueueUrl=self._url, MessageBody=text, **options)

    def send_in_order(self, text: str, group: str, deduplication_id: str) -> None:
        self.send(text, MessageGroupId=group, MessageDeduplicationId=deduplication_id)


class Bus:
    def __init__(self, name_or_arn: str, region: str | None) -> None:
        self._name, self._region = name_or_arn, region

    def check_exists(self) -> None:
        try:
            _clients(self._region)["events"].describe_event_bus(Name=self._name)
        except ClientError as error:
            # Another account need not let us look. Only the policy of a bus that exists lets us put events there.
            if not (error_code(error) == "AccessDeniedException" and self._is_in_another_account()):
                raise

    def _is_in_another_account(self) -> bool:
        if not self._name.startswith("arn:"):
            return False
        return bool(
            self._name.split(":")[4] != _clients(self._region)["sts"].get_caller_identity()["Account"]
        )

    def put(self, source: str, detail_type: str, detail: str, time: datetime) -> str | None:
        """Why the entry failed, if it did."""
        entry = {"Source": source, "DetailType": detail_type, "Detail": detail, "Time": time}
        put_events = _clients(self._region)["events"].put_events
        (result,) = _send(put_events, Entries=[entry | {"EventBusName": self._name}])["Entries"]
        return None if result.get("EventId") else f"{result.get('ErrorCode')}: {result.get('ErrorMessage')}"


@cache
def _clients(region: str | None) -> Clients:
    return Clients(region_name=region)


def _send(operation: Any, **request: Any) -> Any:
    try:
        with unlogged():
            return operation(**request)
    except ClientError as error:
        if error_code(error) in _ABOUT_THE_MESSAGE:
            raise Refused(str(error)) from None
        raise
