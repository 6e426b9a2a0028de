"""The SNS topic that the alarms go to."""

from sursa_inbox.aws.clients import Clients

LONGEST_SUBJECT = 99  # SNS refuses a longer one


class Topic:
    def __init__(self, clients: Clients, arn: str) -> None:
        self._clients = clients
        self._arn = arn

    def publish(self, subject: str, message: str) -> None:
        self._clients["sns"].publish(TopicArn=self._arn, Subject=subject[:LONGEST_SUBJECT], Message=message)
