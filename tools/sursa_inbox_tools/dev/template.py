"""Builds the stack's stores from template.yaml, which is their only description."""

from pathlib import Path
from typing import Any

import yaml

from sursa_inbox.aws.clients import Clients

STACK = "sursa-inbox-local"


class _Loader(yaml.SafeLoader):
    pass


def _intrinsic(loader: yaml.SafeLoader, name: str, node: yaml.Node) -> dict[str, Any]:
    if isinstance(node, yaml.SequenceNode):
        return {name: loader.construct_sequence(node, deep=True)}
    return {name: node.value}


_Loader.add_multi_constructor("!", _intrinsic)


class Template:
    def __init__(self, path: Path) -> None:
        self.document: dict[str, Any] = yaml.load(path.read_text(encoding="utf-8"), _Loader)
        self.refs = {name: str(spec.get("Default", "")) for name, spec in self.document["Parameters"].items()}
        self.refs["AWS::StackName"] = STACK

    def resources(self, kind: str) -> dict[str, dict[str, Any]]:
        everything = self.document["Resources"].items()
        return {
            name: spec.get("Properties", {}) for name, spec in everything if spec["Type"] == f"AWS::{kind}"
        }

    def create(self, clients: Clients, stack: str = STACK) -> None:
        """Make the table, queue, bucket and secrets, and remember what a `!Ref` to each gives."""
        table = self.resources("DynamoDB::Table")["Table"]
        shape = {name: value for name, value in table.items() if not name.endswith("Specification")}
        clients["dynamodb"].create_table(TableName=stack, **shape)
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
        """The environment of all functions together."""
        functions = [self.document["Globals"]["Function"], *self.resources("Serverless::Function").values()]
        environments = (function.get("Environment", {}).get("Variables", {}) for function in functions)
        return self._resolve({name: value for each in environments for name, value in each.items()})

    def outputs(self) -> dict[str, str]:
        return self._resolve({name: spec["Value"] for name, spec in self.document["Outputs"].items()})

    def _resolve(self, values: dict[str, Any]) -> dict[str, str]:
        """Plain values and `!Ref`s. What only CloudFormation can work out is left out."""
        resolved = {
            name: self.refs.get(value.get("Ref", "")) if isinstance(value, dict) else str(value)
            for name, value in values.items()
        }
        return {name: value for name, value in resolved.items() if value is not None}
