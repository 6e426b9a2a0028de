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
QUEUES = {"Queue": ".fifo", "WakeQueue": "-wake"}  # by logical id, what follows the stack's name
DEFAULT_TIMEOUT, DEFAULT_VISIBILITY = 3, 30  # AWS's own, in seconds
DEFAULT_CONCURRENCY = 5  # what Lambda starts with on a queue that has no limit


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
        self._path = path
        try:
            self.document: dict[str, Any] = yaml.load(path.read_bytes(), _Loader)
        except yaml.YAMLError as error:
            raise InboxError(f"{path} is not YAML: {error}") from None
        if not isinstance(self.document, dict) or not {"Parameters", "Resources"} <= self.document.keys():
            raise InboxError(
                f"{path} lacks Parameters or Resources. `sam validate --lint` checks a template."
            )
        self._function_globals: dict[str, Any] = self.document.get("Globals", {}).get("Function", {})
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
        table = self._required("DynamoDB::Table", "Table")
        shape = {name: table[name] for name in TABLE_SHAPE if name in table}
        clients["dynamodb"].create_table(TableName=stack, BillingMode="PAY_PER_REQUEST", **shape)
        clients["s3"].create_bucket(Bucket=stack)
        self.refs |= {"Table": stack, "Bodies": stack}
        for name, suffix in QUEUES.items():
            queue = self._required("SQS::Queue", name)
            attributes = {
                "VisibilityTimeout": str(self._number(queue.get("VisibilityTimeout"), DEFAULT_VISIBILITY))
            }
            attributes |= {"FifoQueue": "true"} if suffix == ".fifo" else {}
            self.refs[name] = clients["sqs"].create_queue(QueueName=stack + suffix, Attributes=attributes)[
                "QueueUrl"
            ]
        self.refs |= {name: name for name in self.resources("Serverless::Function")}
        for name in self.resources("SecretsManager::Secret"):
            self.refs[name] = clients["secretsmanager"].create_secret(Name=f"{stack}-{name}")["ARN"]

    def timeouts(self) -> dict[str, int]:
        """Each function's, in seconds."""
        shared = self._function_globals.get("Timeout")
        return {
            name: self._number(properties.get("Timeout", shared), DEFAULT_TIMEOUT)
            for name, properties in self.resources("Serverless::Function").items()
        }

    def event_sources(self) -> dict[str, int]:
        """For each of the processor's queues, how many invocations it may have at once."""
        events = self._required("Serverless::Function", "Processor").get("Events", {}).values()
        limits = {
            queue: each.get("Properties", {}).get("ScalingConfig", {}).get("MaximumConcurrency")
            for each in events
            for queue in QUEUES
            if each.get("Properties", {}).get("Queue")
            in ({"GetAtt": f"{queue}.Arn"}, {"GetAtt": [queue, "Arn"]})
        }
        if missing := [queue for queue in QUEUES if queue not in limits]:
            raise InboxError(f"In {self._path}, the Processor has no event for the queue {missing[0]}.")
        return {queue: self._number(limit, DEFAULT_CONCURRENCY) for queue, limit in limits.items()}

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
            self._function_globals,
            self._required("Serverless::Function", "Processor"),
        )

    def outputs(self) -> dict[str, str]:
        def value(spec: dict[str, Any]) -> Any:
            return {"If": [spec["Condition"], spec["Value"], None]} if "Condition" in spec else spec["Value"]

        return self._resolve({name: value(spec) for name, spec in self.document["Outputs"].items()})

    def _required(self, kind: str, name: str) -> dict[str, Any]:
        if (properties := self.resources(kind).get(name)) is None:
            raise InboxError(f"{self._path} lacks the resource {name} (AWS::{kind}), which the inbox needs.")
        return properties

    def _number(self, value: Any, default: int) -> int:
        """`default` stands in for a value that is not set, or that only a deploy can work out."""
        return default if value is None else int(self._resolve({"": value}).get("", default))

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
