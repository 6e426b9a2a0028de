"""Plays a scenario once for each AWS call that a function makes, so that no test counts calls.

    @at_every_call("Processor")
    def test_an_event_runs_wherever_the_processor_dies(world, crash):
        app, event = world.consumer(), world.event()
        crash.arm()
        world.deliver(event)
        world.wait(minutes=7)
        assert event["id"] in app.done

Each play has a fresh in-memory world. Other arguments are ordinary fixtures, which all the plays share.
"""

import inspect
from functools import wraps
from itertools import count

from tests.support.memory_world import MemoryWorld
from tests.support.world import Killed


class Crash:
    """One play's fault. Once it has struck, `call` is the call that it hit."""

    def __init__(self, world, when, matches, skip):
        self.world, self.when, self.matches, self.skip = world, when, matches, skip
        self.call, self.calls_made = None, 0

    def arm(self, instead=None):
        """Kill the function at one of its calls from here on, or run `instead` there and let it go on."""

        def strike():
            self.call, self.calls_made = self.world.calls[-1], len(self.world.calls)
            if instead is None:
                raise Killed
            instead()

        getattr(self.world, self.when)(self.matches, strike, skip=self.skip)

    def came_before_any_write_since(self, mark):
        """True if it struck after `mark`, a past `len(world.calls)`, with nothing written in between."""
        between = self.world.calls[mark : self.calls_made]
        return bool(between) and not any(call.writes("") and call.reply is not None for call in between)


def at_every_call(function, only=lambda call: True, when=("before", "after")):
    """Moves the fault on by one call with each play, until a play ends without it."""

    def matches(call):
        return call.function == function and only(call)

    def decorate(scenario):
        @wraps(scenario)
        def test(**fixtures):
            for moment in when:
                for skip in count():
                    with MemoryWorld().running() as world:
                        crash = Crash(world, moment, matches, skip)
                        try:
                            scenario(world=world, crash=crash, **fixtures)
                        except BaseException as error:
                            error.add_note(f"The fault was {moment} call {skip + 1}: {crash.call}")
                            raise
                    if crash.call is None:
                        assert skip, "the fault never struck"
                        break

        signature = inspect.signature(scenario)
        others = [each for name, each in signature.parameters.items() if name not in ("world", "crash")]
        test.__signature__ = signature.replace(parameters=others)
        return test

    return decorate


def ran_before_a_crash(world):
    """The processor dies after the lane has the result, and before the event has it."""
    app, event = world.consumer(late="deliver"), world.event()
    world.deliver(world.event(object_id="other"))
    world.cli("pause", "app", "--yes")
    world.deliver(event)
    world.cli("resume", "app", "--yes")
    world.before(lambda call: call.writes("event#") and event["id"] in app.done, Killed())
    world.sweep()
    world.process()
    assert (world.row(event).waiting, app.done.count(event["id"])) == ({"app"}, 1)
    return app, event
