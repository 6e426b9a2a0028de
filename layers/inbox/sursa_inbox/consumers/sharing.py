"""What the fork server loads for the consumers, so that their processes do not each hold a copy.

It goes by their text, since it runs none of their code. A wrong guess costs only time or memory.
"""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

MOST_SERVICES = 8  # a description takes up to tens of MB

_IMPORTS_BOTO = re.compile(r"^[ \t]*(?:import|from) [^#\n]*\bboto(?:3|core)\b", re.MULTILINE)
_CLIENT = re.compile(r"""\b(?:client|resource)\(\s*(?:service_name\s*=\s*)?["']([a-z0-9-]+)["']""")
_USES_HTTP = re.compile(r"\bhttp\.request\(|\bforward\.http\(")
_THROUGH_THE_INBOX = {
    "secretsmanager": re.compile(r"\bsecret\(|\bforward\.http\("),
    "sqs": re.compile(r"\bforward\.sqs\("),
    "events": re.compile(r"\bforward\.eventbridge\("),
}


def share(folder: Path) -> None:
    """Only what a consumer seems to use, which would then have spent the same time on it."""
    text = "\n".join(map(_read, folder.rglob("*.py")))
    _share_boto3(text)
    if _USES_HTTP.search(text):
        with suppress(Exception):  # the request reports a bad setting
            from sursa_inbox.http import tls_context

            tls_context()


def _share_boto3(text: str) -> None:
    services = [name for name, use in _THROUGH_THE_INBOX.items() if use.search(text)]
    if _IMPORTS_BOTO.search(text):
        services += [name for name, _ in Counter(_CLIENT.findall(text)).most_common(MOST_SERVICES)]
    elif not services:
        return
    # If the user's own boto3 is broken, the modules that import it say so, and the others run.
    with suppress(Exception):
        from sursa_inbox.aws.models import preload

        preload(services)


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:  # such as an editor's dangling link
        return ""
