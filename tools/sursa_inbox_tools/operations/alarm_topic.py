"""Whether an alarm would reach anyone, and adding someone."""

from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.aws.topic import Topic
from sursa_inbox_tools.stack_lookup import Stack

UNHEARD = (
    "The alarm topic has no confirmed subscriber, so no one hears an alarm. Run `sursa-inbox connect "
    "--alarm-email ADDRESS`, and open the link that AWS sends there."
)


def exists(stack: Stack) -> bool:
    return "AlarmTopic" in stack.outputs and not stack.local_aws


def subscribers(stack: Stack) -> dict[str, bool] | None:
    """Whether each has confirmed. None if that cannot be told, as when the topic is another account's."""
    if not exists(stack):
        return None
    try:
        return _topic(stack).subscribers()
    except AWS_ERRORS:
        return None


def is_heard(stack: Stack) -> bool | None:
    found = subscribers(stack)
    return None if found is None else any(found.values())


def subscribe(stack: Stack, email: str) -> None:
    _topic(stack).subscribe(email)


def _topic(stack: Stack) -> Topic:
    return Topic(stack.clients, stack.outputs["AlarmTopic"])
