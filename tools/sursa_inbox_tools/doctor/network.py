"""Can the processor reach what it needs, and can Sursa reach the receiver?"""

from sursa_inbox.errors import InboxError, SursaUnavailable
from sursa_inbox.sursa import transport
from sursa_inbox_tools.doctor.findings import Skip, Warn
from sursa_inbox_tools.stack_lookup import MayNotInvoke, Stack

SERVICES = {
    "dynamodb": "the table",
    "sqs": "the queues",
    "s3": "the bucket",
    "secretsmanager": "the secrets",
    "sursa": "Sursa",
}


def check_reach(stack: Stack, *, reads_objects: bool) -> str:
    if stack.version_mismatch():
        raise Skip("needs a stack of this version")
    try:
        failures = stack.invoke("Processor", {"reach": True})
    except MayNotInvoke:
        raise Skip("needs the stack's OperatorPolicy") from None
    lines = [
        f"It cannot use {SERVICES[service]}: {failure['cause'].rstrip('.')}. "
        + _fix(service, refused=failure["refused"])
        for service, failure in failures.items()
    ]
    if lines:
        raise (InboxError if reads_objects or set(failures) != {"sursa"} else Warn)("\n".join(lines))
    return "it reaches the table, the queues, the bucket, the secrets and Sursa"


def _fix(service: str, *, refused: bool) -> str:
    if service == "sursa":
        return "Mirrors and `context.current()` need that. In a VPC, it takes a NAT gateway or a proxy."
    if refused:
        return "Check the permissions boundary, the key's policy and any VPC endpoint's policy."
    return f"In a VPC, it needs a NAT gateway or the endpoint for {service}, and a way out on port 443."


def check_receiver(stack: Stack, url: str) -> str:
    """An unsigned request, since a signed one would be stored."""
    try:
        status = transport.send("POST", transport.checked_url(url), {}, b"", 15).status
    except SursaUnavailable as error:
        raise InboxError(f"{error} {stack.dns_advice(url)}".strip()) from None
    if status == 400:
        return f"{url} refuses an unsigned request"
    fix = (
        "Its secret is not usable: run `sursa-inbox connect`."
        if status == 503
        else stack.dns_advice(url) or "See `sam logs -n Receiver`."
    )
    raise InboxError(f"{url} answers {status} to an unsigned request, not 400. {fix}")
