"""Does the policy of the stack's own key let in the two services that use it without a role of ours?"""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from sursa_inbox.aws import access
from sursa_inbox.aws.clients import AWS_ERRORS, is_access_denied
from sursa_inbox.errors import InboxError
from sursa_inbox_tools.doctor.findings import Skip, Warn
from sursa_inbox_tools.stack_lookup import Stack

FUNCTIONS = ("Receiver", "Processor", "Sweeper", "Reconciler", "Rotator")
Request = Mapping[str, str]  # a call's IAM context keys, in lower case, with their values


def check_key(stack: Stack) -> str:
    key = stack.outputs["KmsKeyArn"]
    try:
        state, policy = access.key_state(stack.clients, key), access.key_policy(stack.clients, key)
    except AWS_ERRORS as error:
        if is_access_denied(error):
            raise Skip("your role may not read the key's policy, or the key is another account's") from None
        raise
    if state != "Enabled":
        raise InboxError(f"{key} is {state}, so nothing can be stored or read. Enable it.")
    unsure = None
    for service, actions, request, harm in _uses(stack):
        for action in actions:
            allowed = allows(policy, service, action, request)
            if allowed is False:
                raise InboxError(
                    f"Its policy does not let {service} use {action}, so {harm}. docs/production.md has the statement."
                )
            unsure = service if allowed is None else unsure
    if unsure:
        raise Warn(f"Whether its policy lets {unsure} in depends on a condition that cannot be judged here.")
    return "it is enabled, and its policy lets in the alarms and the logs"


def _uses(stack: Stack) -> Iterator[tuple[str, tuple[str, ...], Request, str]]:
    """The names of alarms and log groups end in random letters, so an example stands for them."""
    _, partition, _, region, account, *_ = stack.outputs["SigningSecret"].split(":")
    if stack.outputs["AlarmTopic"].split(":")[-1].startswith(f"{stack.name}-AlarmTopic"):
        alarm = f"arn:{partition}:cloudwatch:{region}:{account}:alarm:{stack.name}-ParkedAlarm-EXAMPLE"
        request = {"aws:sourceaccount": account, "aws:sourcearn": alarm}
        yield (
            "cloudwatch.amazonaws.com",
            ("kms:Decrypt", "kms:GenerateDataKey"),
            request,
            "no alarm reaches anyone",
        )
    for function in FUNCTIONS:
        group = f"arn:{partition}:logs:{region}:{account}:log-group:{stack.name}-{function}Logs-EXAMPLE"
        actions = ("kms:Encrypt", "kms:Decrypt", "kms:GenerateDataKey", "kms:DescribeKey")
        harm = f"the {function.lower()}'s logs are lost"
        yield f"logs.{region}.amazonaws.com", actions, {"kms:encryptioncontext:aws:logs:arn": group}, harm


def allows(policy: Any, service: str, action: str, request: Request) -> bool | None:
    """None if that depends on a condition which is not understood."""
    verdicts: dict[str, list[bool | None]] = {"Allow": [], "Deny": []}
    for statement in _listed(policy["Statement"]):
        if _names(statement, service) and _covers(statement, action):
            verdicts[statement["Effect"]].append(_holds(statement.get("Condition", {}), request))
    if True in verdicts["Deny"] or set(verdicts["Allow"]) <= {False}:
        return False
    return True if True in verdicts["Allow"] and None not in verdicts["Deny"] else None


def _names(statement: Any, service: str) -> bool:
    principal = statement.get("Principal") or statement["NotPrincipal"]
    is_named = (
        principal == "*"
        or "*" in _listed(principal.get("AWS", []))
        or service in _listed(principal.get("Service", []))
    )
    return is_named == ("Principal" in statement)


def _covers(statement: Any, action: str) -> bool:
    patterns = _listed(statement.get("Action") or statement["NotAction"])
    return any(fnmatchcase(action.lower(), each.lower()) for each in patterns) == ("Action" in statement)


def _holds(condition: Any, request: Request) -> bool | None:
    results = {
        _compare(operator, name.lower(), _listed(values), request)
        for operator, tests in condition.items()
        for name, values in tests.items()
    }
    return False if False in results else None if None in results else True


def _compare(operator: str, name: str, values: list[str], request: Request) -> bool | None:
    if operator not in ("StringEquals", "StringLike", "ArnEquals", "ArnLike"):
        return None
    if name in ("aws:principalarn", "aws:principalaccount", "aws:principalorgid"):  # a service has none
        return False
    if name not in request:
        return None
    if any(
        request[name] == each or (operator != "StringEquals" and fnmatchcase(request[name], each))
        for each in values
    ):
        return True
    # A value that differs from the example only in its random letters may be the real name.
    return None if any(each.startswith(request[name].removesuffix("EXAMPLE")) for each in values) else False


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
