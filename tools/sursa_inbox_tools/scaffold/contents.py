"""Which of this project's files go into a wheel, and from there into a user's project.

The build hook runs this file by its path, so it imports only the standard library.
"""

from pathlib import Path

TEMPLATE = "template.yaml"
LAYER = "layers/inbox"

# Lists of what to take, so that nothing private in a builder's checkout can come along.
# An upgrade replaces these.
INBOX = (
    "LICENSE",
    "docs/*.md",
    "events/delivery.json",
    "events/notice.json",
    "events/schedule.json",
    "functions/processor/constraints.txt",
    "functions/processor/sam-build/*.py",
    "functions/processor/sam-build/*/Makefile",
    "functions/processor/processor.py",
    "functions/receiver/receiver.py",
    "functions/reconciler/reconciler.py",
    "functions/rotator/rotator.py",
    "functions/sweeper/sweeper.py",
    f"{LAYER}/Makefile",
    f"{LAYER}/build.py",
    f"{LAYER}/receiver.txt",
    f"{LAYER}/requirements.txt",
    "statemachines/*.asl.json",
)
# `dev` runs these outside a project.
EXAMPLES = ("functions/processor/consumers/help_center.py", "functions/processor/consumers/unanswered.py")


def matching(root: Path, patterns: tuple[str, ...]) -> dict[str, Path]:
    """The files by their names under `root`, less hidden ones such as an editor's."""
    found = (path for pattern in patterns for path in sorted(root.glob(pattern)))
    return {path.relative_to(root).as_posix(): path for path in found if not path.name.startswith(".")}
