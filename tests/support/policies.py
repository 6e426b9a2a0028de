"""What template.yaml lets each role do, as (action, resource) pairs that a call can be checked against."""

import re
from fnmatch import fnmatchcase
from functools import cache

ACTIONS = {"sqs:SendMessageBatch": "sqs:SendMessage", "sqs:DeleteMessageBatch": "sqs:DeleteMessage"}
OPEN_TO_ALL = "sts:GetCallerIdentity"


def listed(value):
    return value if isinstance(value, list) else [value]


def grants(statements):
    return frozenset(
        (action.removesuffix("*"), _resource(resource))
        for statement in statements
        if statement.get("Effect") == "Allow"  # one under a condition is not there by default
        for action in listed(statement["Action"])
        for resource in listed(statement["Resource"])
    )


def role_grants(template, function):
    [policy] = template.resources("IAM::Role")[f"{function}Role"]["Policies"]
    return grants(policy["PolicyDocument"]["Statement"])


def operator_grants(template, names=("OperatorPolicy", "SetupPolicy")):
    managed = template.resources("IAM::ManagedPolicy")
    return grants(s for name in names for s in managed[name]["PolicyDocument"]["Statement"])


@cache
def allows(granted, need):
    return need[0] == OPEN_TO_ALL or any(
        action == need[0] and fnmatchcase(need[1], resource) for action, resource in granted
    )


def needed(service, operation, params):
    action = f"{service}:{operation}"
    resource = {
        "dynamodb": "Table",
        "s3": "Bodies/*",
        "sns": "AlarmTopic",
        "sqs": "Queue",
        "kms": "KmsKeyArn",
    }.get(service)
    if service == "sqs" and not params.get("QueueUrl", "").endswith(".fifo"):
        resource = "WakeQueue"
    if service == "iam":
        resource = "arn:AWS::Partition:iam::AWS::AccountId:policy/AWS::StackName-Policy"
    if "IndexName" in params:
        resource += f"/index/{params['IndexName']}"
    if service == "secretsmanager":
        resource = params["SecretId"].split("-")[-2]
    return ACTIONS.get(action, action), resource


def _resource(value):
    if isinstance(value, dict) and "If" in value:  # as with the default parameters
        return _resource(value["If"][1])
    [text] = value.values() if isinstance(value, dict) else [value]
    return re.sub(r"\$\{|\}|\.Arn|\.Id", "", text)
