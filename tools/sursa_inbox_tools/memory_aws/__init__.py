"""A stand-in for the inbox's own AWS calls that costs next to nothing, for `dev`, the simulation and the benchmarks.

Unlike moto it does not slow down as it fills, it lets global indexes lag, and it counts capacity units.
tests/simulation/test_memory_aws.py checks its answers against moto's.
"""

from sursa_inbox_tools.memory_aws.queues import Message, lambda_event
from sursa_inbox_tools.memory_aws.services import MemoryAws
from sursa_inbox_tools.memory_aws.table import Refusal

__all__ = ["MemoryAws", "Message", "Refusal", "lambda_event"]
