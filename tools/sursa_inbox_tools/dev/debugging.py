"""What `breakpoint()` does in a consumer under `dev`. Its processes import this, so the imports must stay light."""

import sys

HOW = "To get a prompt at a breakpoint, start `sursa-inbox dev` with --debug."
CALL_SECONDS = 24 * 3600
PROCESSOR_SECONDS = 7 * CALL_SECONDS


def say_how(*_: object, **__: object) -> None:
    frame = sys._getframe(1)
    print(
        f"Passed over the breakpoint at {frame.f_code.co_filename}:{frame.f_lineno}. {HOW}", file=sys.stderr
    )
