"""Builds the stack's stores from template.yaml, which is their only description."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from sursa_inbox.aws.clients import Clients
from sursa_inbox.errors import InboxError
from sursa_inbox_tools.dev.intrinsics import Intrinsics, Unknown

STACK = "sursa-inbox-local"
PSEUDO_PARAMETERS = {
    "AWS::StackName": STACK,
    "AWS::Region": "us-east-1",
    "AWS::AccountId": "123456789012",  # moto's
    "AWS::Partition": "aws",
    "AWS::URLSuffix": "amazonaws.com",
    "AWS::NoValue": None,
}
# Any other property of the table, such as tags that a user adds, matters only in AWS.
TABLE_SHAPE = ("AttributeDefinitions", "KeySchema", "LocalSecondaryIndexes", "GlobalSecondaryIndexes")


class _Loader(yaml.SafeLoader):
    pass


def _intrinsic(loader: yaml.SafeLoader, name: str, node: yaml.Node) -> dict[str, Any]:
    if isinstance(node, yaml.SequenceNode):
        return {name: loader.construct_sequence(node, deep=True)}
    if isinstance(node, yaml.MappingNode):
        return {name: loader.construct_mapping(node, deep=True)}
    return {name: node.value}


_Loader.add_multi_constructor("!", _intrinsic)


class Template:
    def __init__(self, path: Path) -> None:
        try:
            self.document: dict[str, Any] = yaml.load(path.read_bytes(), _Loader)
        except yaml.YAMLError as error:
            raise InboxError(f"{path} is not YAML: {error}") from None
        if not isinstance(self.document, dict) or not {"Parameters", "Resources"} <= self.document.keys():
            raise InboxError(
                f"{path} lacks Parameters or Resources. `sam validate --lint` checks a template."
            )
        self.refs: dict[str, Any] = PSEUDO_PARAMETERS | {
            name: spec["Default"]
            for name, spec in self.document["Parameters"].items()
            if "Default" in spec and not _is_from_parameter_store(spec)
        }

    def override(self, parameters: Mapping[str, str]) -> None:
        """As `sam deploy` does, it passes over a name that the template lacks."""
        for name, spec in self.document["Parameters"].items():
            if name in parameters and not _is_from_parameter_store(spec):
                self.refs[name] = parameters[name]

    def resources(self, kind: str) -> dict[str, dict[str, Any]]:
        everything = self.document["Resources"].items()
        return {
            name: spec.get("Properties", {})
            for name, spec in everything
            if spec.get("Type") == f"AWS::{kind}"
        }

    def create(self, clients: Clients, stack: str = STACK) -> None:
        """Make the table, queues, bucket and secrets, and remember what a `!Ref` to each gives."""
        table = self.resources("DynamoDB::Table")["Table"]
        shape = {name: table[name] for name in TABLE_SHAPE if name in table}
        clients["dynamodb"].create_table(TableName=stack, BillingMode="PAY_PER_REQUEST", **shape)
        clients["s3"].create_bucket(Bucket=stack)
        queue = self.resources("SQS::Queue")["Queue"]
        attributes = {name: str(queue[name]).lower() for name in ("FifoQueue", "VisibilityTimeout")}
        url = clients["sqs"].create_queue(QueueName=f"{stack}.fifo", Attributes=attributes)["QueueUrl"]
        self.refs |= {"Table": stack, "Bodies": stack, "Queue": url}
        visibility = {
            "VisibilityTimeout": str(self.resources("SQS::Queue")["WakeQueue"]["VisibilityTimeout"])
        }
        wake = clients["sqs"].create_queue(QueueName=f"{stack}-wake", Attributes=visibility)
        self.refs["WakeQueue"] = wake["QueueUrl"]
        self.refs |= {name: name for name in self.resources("Serverless::Function")}
        for name in self.resources("SecretsManager::Secret"):
            self.refs[name] = clients["secretsmanager"].create_secret(Name=f"{stack}-{name}")["ARN"]

    def event_sources(self) -> dict[str, int]:
        """For each of the processor's queues, how many invocations it may have at once."""
        events = self.resources("Serverless::Function")["Processor"]["Events"].values()
        limits = {
            each["Properties"]["Queue"]["GetAtt"].removesuffix(".Arn"): each["Properties"]["ScalingConfig"][
                "MaximumConcurrency"
            ]
            for each in events
        }
        return {queue: int(limit) for queue, limit in self._resolve(limits).items()}

    def variables(self) -> dict[str, str]:
        """The environment of all functions together. Where they differ, it is the processor's."""
        functions = self.resources("Serverless::Function").values()
        return self._resolve(_variables(*functions) | self._processor_variables())

    def unknown_variables(self) -> dict[str, str]:
        """Those of the processor that only a deploy can work out, each with what it needs."""
        unknown = {}
        for name, value in self._processor_variables().items():
            try:
                Intrinsics(self.document, self.refs).text(value)
            except Unknown as missing:
                unknown[name] = str(missing)
        return unknown

    def _processor_variables(self) -> dict[str, Any]:
        return _variables(
            self.document["Globals"]["Function"], self.resources("Serverless::Function")["Processor"]
        )

    def outputs(self) -> dict[str, str]:
        def value(spec: dict[str, Any]) -> Any:
            return {"If": [spec["Condition"], spec["Value"], None]} if "Condition" in spec else spec["Value"]

        return self._resolve({name: value(spec) for name, spec in self.document["Outputs"].items()})

    def _resolve(self, values: dict[str, Any]) -> dict[str, str]:
        """What only a deploy can work out is left out."""
        resolved = {}
        for name, value in values.items():
            with suppress(Unknown):
                if (text := Intrinsics(self.document, self.refs).text(value)) is not None:
                    resolved[name] = text
        return resolved


def _is_from_parameter_store(parameter: dict[str, Any]) -> bool:
    """The template then has only the name of the value in Parameter Store."""
    return str(parameter.get("Type")).startswith("AWS::SSM::Parameter::Value")


def _variables(*functions: dict[str, Any]) -> dict[str, Any]:
    environments = (function.get("Environment", {}).get("Variables", {}) for function in functions)
    return {name: value for each in environments for name, value in each.items()}
