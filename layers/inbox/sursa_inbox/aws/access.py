"""IAM and KMS, which only the commands call."""

import json
from collections.abc import Iterator
from typing import Any

from sursa_inbox.aws.clients import Clients


def holders(clients: Clients, policy: str) -> Iterator[tuple[str, str]]:
    """The roles, users and groups that a policy is attached to, each with its kind."""
    pages = clients["iam"].get_paginator("list_entities_for_policy")
    for page in pages.paginate(PolicyArn=policy, PolicyUsageFilter="PermissionsPolicy"):
        for kind in ("Role", "User", "Group"):
            yield from ((kind.lower(), each[f"{kind}Name"]) for each in page.get(f"Policy{kind}s", ()))


def key_state(clients: Clients, key: str) -> str:
    return str(clients["kms"].describe_key(KeyId=key)["KeyMetadata"]["KeyState"])


def key_policy(clients: Clients, key: str) -> Any:
    return json.loads(clients["kms"].get_key_policy(KeyId=key, PolicyName="default")["Policy"])
