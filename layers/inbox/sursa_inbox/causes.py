"""Naming an error in a log. It is apart from `telemetry`, whose imports would slow a consumer's start."""

import traceback
from pathlib import Path


def cause(error: BaseException) -> str:
    """What went wrong and where, without the message, which may quote an event."""
    if any(kind.__module__ == "botocore.exceptions" for kind in type(error).__mro__):
        match vars(error):
            case {"operation_name": str(operation), "response": {"Error": {"Code": str(code)}}}:
                return f"{code} from {operation}"
    frames = traceback.extract_tb(error.__traceback__)
    where = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return type(error).__name__ + where
