"""What an exception from the user's code means. Its class may do anything, so nothing of it is trusted."""

import traceback
from asyncio import CancelledError
from collections.abc import Callable
from pathlib import Path

from sursa_inbox.causes import cause
from sursa_inbox.consumers.calls import Failed, GaveUp, Later
from sursa_inbox.errors import LONGEST_WAIT, GiveUp, InboxError, RetryLater, SursaError

OWN_CODE = str(Path(__file__).parent.parent)


def ungrouped(call: Callable[[], object]) -> object:
    try:
        return call()
    except BaseExceptionGroup as group:
        error = meant(group)
        raise error from error.__cause__


def meant(error: BaseException) -> BaseException:
    """The one that counts among those that a task group has gathered: a `GiveUp`, a failure, or the longest wait."""
    if not isinstance(error, BaseExceptionGroup):
        return error

    def weight(each: BaseException) -> tuple[int, float]:
        match handler_reply(each):
            case GaveUp():
                return 3, 0
            case Later(seconds):
                return 1, seconds
        return 0 if isinstance(each, CancelledError) else 2, 0

    return max(map(meant, error.exceptions), key=weight)


def handler_reply(error: BaseException) -> Failed | Later | GaveUp:
    match error, vars(error):
        case RetryLater(), {"seconds": float(seconds) | int(seconds)} if (
            0 <= seconds <= LONGEST_WAIT.total_seconds()
        ):
            return Later(float(seconds), vars(error).get("whole_consumer") is True)
        case GiveUp(), {"reason": str(reason)}:
            return GaveUp(plain_str(reason))
    return Failed(str(error) if type(error) is SursaError else cause(error), _describe(error))


def import_failure(error: BaseException) -> Failed:
    # Other messages stay out of the log: one from a client's set-up may quote its password.
    safe = isinstance(error, InboxError | ImportError | SyntaxError)
    return Failed(f"{type(error).__name__}: {error}" if safe else cause(error), _describe(error))


def plain_str(text: str) -> str:
    """Without its subclass, such as an enum, which the processor could not unpickle."""
    return str.__str__(text)


def _describe(error: BaseException) -> str:
    """The exception's message, then the innermost frames that are not the inbox's own."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith((OWN_CODE, "<frozen"))]
    shown = theirs if len(theirs) <= 4 else [*theirs[:2], *theirs[-2:]]
    places = [f"  at {Path(frame.filename).name}:{frame.lineno} in {frame.name}" for frame in reversed(shown)]
    try:
        summary = "".join(traceback.format_exception_only(error)).strip()
    except Exception:
        summary = type(error).__name__
    return "\n".join([summary[:600], *places])
