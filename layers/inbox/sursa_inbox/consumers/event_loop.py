"""The one event loop of a process. An async client's connections work only on the loop that opened them."""

import asyncio
import inspect

_loop: asyncio.AbstractEventLoop | None = None


def event_loop() -> asyncio.AbstractEventLoop:
    global _loop
    if _loop is None or _loop.is_closed():
        _loop = asyncio.new_event_loop()
        asyncio.set_event_loop(_loop)
    return _loop


def finish(returned: object) -> object:
    """Await what a function returned, if need be. A wrapper may hide that the function is async."""
    while inspect.isawaitable(returned):
        returned = event_loop().run_until_complete(returned)
    return returned
