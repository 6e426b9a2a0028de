"""Ready-made handlers that pass events on: `consumer.on("card.*")(forward.sqs(url))`."""

from sursa_inbox.forward.bus import eventbridge
from sursa_inbox.forward.queue import sqs
from sursa_inbox.forward.webhook import http

__all__ = ["eventbridge", "http", "sqs"]
