"""Whether the stack's alarms ring."""

from sursa_inbox.aws import alarms as cloudwatch
from sursa_inbox_tools.stack_lookup import Stack


def alarms(stack: Stack) -> list[cloudwatch.Alarm]:
    """Empty under `dev`, which has none."""
    return [] if stack.status == "local" else cloudwatch.of_stack(stack.clients, stack.name)
