"""The SNS topic that the alarms go to."""

from sursa_inbox.aws.clients import Clients

LONGEST_SUBJECT = 99  # SNS refuses a longer one


class Topic:
    def __init__(self, clients: Clients, arn: str) -> None:
        self._clients = clients
        self._arn = arn

    def publish(self, subject: str, message: str) -> None:
        self._clients["sns"].publish(TopicArn=self._arn, Subject=subject[:LONGEST_SUBJECT], Message=message)

    def has_confirmed_subscriber(self) -> bool:
        pages = self._clients["sns"].get_paginator("list_subscriptions_by_topic").paginate(TopicArn=self._arn)
        # Any other has a word, such as PendingConfirmation, in place of its ARN.
        return any(arn.startswith("arn:") for arn in pages.search("Subscriptions[].SubscriptionArn"))
