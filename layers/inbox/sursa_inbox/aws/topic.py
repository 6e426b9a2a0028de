"""The SNS topic that the alarms go to."""

from sursa_inbox.aws.clients import Clients

LONGEST_SUBJECT = 99  # SNS refuses a longer one


class Topic:
    def __init__(self, clients: Clients, arn: str) -> None:
        self._clients = clients
        self._arn = arn

    def publish(self, subject: str, message: str) -> None:
        self._clients["sns"].publish(TopicArn=self._arn, Subject=subject[:LONGEST_SUBJECT], Message=message)

    def subscribe(self, email: str) -> None:
        """AWS sends the address a link to confirm."""
        self._clients["sns"].subscribe(TopicArn=self._arn, Protocol="email", Endpoint=email)

    def subscribers(self) -> dict[str, bool]:
        """Whether each has confirmed."""
        pages = self._clients["sns"].get_paginator("list_subscriptions_by_topic").paginate(TopicArn=self._arn)
        # Any other has a word, such as PendingConfirmation, in place of its ARN.
        return {
            each["Endpoint"]: each["SubscriptionArn"].startswith("arn:")
            for each in pages.search("Subscriptions[?SubscriptionArn != 'Deleted']")
        }
