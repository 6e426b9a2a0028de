"""The first screen of each of the console's pages, from a laptop that is 50 ms from AWS.

The time is the virtual wait plus the real computing, until a console that has just started has the page's
HTML. It leaves out opening connections, a cold start of the processor, the browser's drawing, and the
overview's request for alarms, which runs beside its other calls.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.figure import Figure
from benchmarks.filling import fill
from benchmarks.model import modelled
from benchmarks.operating import MOST_SECONDS, STUCK, from_afar
from sursa_inbox_tools.console.app import create_app
from sursa_inbox_tools.console.guard import root_of
from sursa_inbox_tools.stack_lookup import Stack


def _pages(events: int) -> dict[str, tuple[str, str]]:
    """Each page's address, and text that it shows only if it has done its job."""
    parked = f"evt_{events:032x}"
    return {
        "Overview": ("/", f"{STUCK // 4:,}"),
        "Events": ("/events", "card:s9999"),
        "Events, parked ones": ("/events?state=parked", "card:s4<"),
        "Events, with text that none has": ("/events?text=nowhere", "No match so far"),
        "One event": (f"/event?id={parked}", "search.py:18"),
        "One object": ("/object?type=card&id=c7", f"evt_{79:032x}"),
        "An object that never came": ("/object?type=card&id=never", "It has no event of this object"),
        "Failures": ("/failures", "KeyError"),
        "Audit": ("/audit", "Who did what"),
    }


def _first_screen(path: str, stack: Stack) -> str:
    """From a console that has just started, with nothing read and no template compiled."""
    browser = create_app(lambda: stack, token="token", port=80).test_client()
    browser.get("/?token=token")
    response = browser.get(root_of("token") + path)
    assert response.status_code == 200, (path, response.status)
    return response.text


def _figures(world: Any, events: int) -> Iterator[Figure]:
    for name, (path, expected) in _pages(events).items():
        run = from_afar(world, partial(_first_screen, path))
        assert expected in run.result, (name, expected)
        size = f"{events:,} events and {STUCK:,} stuck lanes"
        yield Figure(f"Console: {name}, {size}", str(run), run.waited + run.computed, MOST_SECONDS, "s")


def measure() -> Iterator[Figure]:
    for events in (1000, 100_000):
        with modelled() as world:
            world.connect()
            fill(world, events, STUCK)
            yield from _figures(world, events)
