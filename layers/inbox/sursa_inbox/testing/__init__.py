"""Test a consumer with no AWS: `run(consumer, [make_event("card.updated")])`."""

from sursa_inbox.testing.events import make_event
from sursa_inbox.testing.running import Ran, run

__all__ = ["Ran", "make_event", "run"]
