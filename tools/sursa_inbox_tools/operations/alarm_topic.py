"""Whether an alarm would reach anyone."""

from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.aws.topic import Topic
from sursa_inbox_tools.stack_lookup import Stack

UNHEARD = (
    "The alarm topic has no confirmed subscriber, so no one hears an alarm. Deploy with AlarmEmail, and open "
    "the link that AWS sends to that address."
)


def exists(stack: Stack) -> bool:
    return "AlarmTopic" in stack.outputs and not stack.local_aws


def is_heard(stack: Stack) -> bool | None:
    """None if that cannot be told, as when the topic is another account's."""
    if not exists(stack):
        return None
    try:
        return Topic(stack.clients, stack.outputs["AlarmTopic"]).has_confirmed_subscriber()
    except AWS_ERRORS:
        return None
