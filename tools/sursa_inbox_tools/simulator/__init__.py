"""A simulated Sursa, for local runs and tests.

It shares no code with `sursa_inbox`, so a misreading of the protocol on one side shows up on the other.
"""

from .endpoints import Delivery, Endpoint
from .responses import Response
from .server import serve
from .signing import new_secret, sign
from .sursa import Sursa
from .transport import post

__all__ = ["Delivery", "Endpoint", "Response", "Sursa", "new_secret", "post", "serve", "sign"]
