"""A stand-in for AWS that costs next to nothing, for the simulation and the benchmarks.

Unlike moto it does not slow down as it fills, it lets global indexes lag, and it counts capacity units.
tests/simulation/test_memory_aws.py checks its answers against moto's.
"""

from tests.support.memory_aws.queues import Message, lambda_event
from tests.support.memory_aws.services import MemoryAws, Refusal

__all__ = ["MemoryAws", "Message", "Refusal", "lambda_event"]
