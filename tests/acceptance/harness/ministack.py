"""MiniStack with IAM enforced, and the stacks that `sam deploy` makes in it."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import boto3

from .processes import REGION, environment, free_ports, require_linux, serving, tool
from .project import Project


@dataclass(frozen=True)
class MiniStack:
    url: str
    log: Path
    _clients: dict[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    @contextmanager
    def start(cls, scratch: Path) -> Iterator["MiniStack"]:
        require_linux()
        program = tool("ministack/bin/ministack")
        (port,) = free_ports(1)
        env = environment(
            scratch,
            AUTH="true",
            BIND_HOST="127.0.0.1",
            GATEWAY_PORT=str(port),
            IOT_MTLS_ENABLED="0",
            SFTP_ENABLED="0",
            S3_DATA_DIR=str(scratch / "s3"),
        )
        log = scratch / "ministack.log"
        with serving([program], port=port, cwd=scratch, env=env, log=log):
            yield cls(f"http://127.0.0.1:{port}", log)

    def client(self, service: str) -> Any:
        """A boto3 client that may do anything, as the account's root user."""
        if service not in self._clients:
            session = boto3.Session("test", "test", region_name=REGION)
            self._clients[service] = session.client(service, endpoint_url=self.url)
        return self._clients[service]

    def deploy(self, project: Project, name: str, **parameters: object) -> "Stack":
        """Create or update a stack from the project's last build."""
        overrides = [f"{key}={value}" for key, value in parameters.items()]
        project.sam(
            *("deploy", "--stack-name", name, "--no-confirm-changeset", "--no-progressbar"),
            *(("--parameter-overrides", *overrides) if overrides else ()),
            AWS_ENDPOINT_URL=self.url,
            SAM_CLI_POLL_DELAY="0.2",
        )
        return Stack(name, project, self)


@dataclass(frozen=True)
class Stack:
    name: str
    project: Project
    aws: MiniStack

    @cached_property
    def outputs(self) -> dict[str, str]:
        (stack,) = self.aws.client("cloudformation").describe_stacks(StackName=self.name)["Stacks"]
        return {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}

    @cached_property
    def webhook_url(self) -> str:
        """The WebhookUrl output in MiniStack's path form, which needs neither DNS nor a Host header."""
        url = urlsplit(self.outputs["WebhookUrl"])
        api_id = url.netloc.split(".")[0]
        return f"{self.aws.url}/_aws/execute-api/{api_id}/$default{url.path}"

    def resource(self, logical_id: str) -> str:
        """The physical id of one of the template's resources."""
        reply = self.aws.client("cloudformation").describe_stack_resource(
            StackName=self.name, LogicalResourceId=logical_id
        )
        return str(reply["StackResourceDetail"]["PhysicalResourceId"])

    def role_with(self, *policies: str) -> dict[str, str]:
        """The environment of someone who has only these of the stack's managed policies."""
        iam, name = self.aws.client("iam"), "-".join((self.name, *policies))
        trust = {"Effect": "Allow", "Principal": {"AWS": "*"}, "Action": "sts:AssumeRole"}
        document = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
        role = iam.create_role(RoleName=name, AssumeRolePolicyDocument=document)["Role"]["Arn"]
        for policy in policies:
            iam.attach_role_policy(RoleName=name, PolicyArn=self.outputs[policy])
        keys = self.aws.client("sts").assume_role(RoleArn=role, RoleSessionName="operator")["Credentials"]
        return {
            "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
            "AWS_SESSION_TOKEN": keys["SessionToken"],
        }

    def set_signing_secret(self, secret: str) -> None:
        self.aws.client("secretsmanager").put_secret_value(
            SecretId=self.outputs["SigningSecret"], SecretString=secret
        )

    def invoke(self, function: str, payload: object) -> Any:
        reply = self.aws.client("lambda").invoke(
            FunctionName=self.resource(function), Payload=json.dumps(payload)
        )
        answer = json.loads(reply["Payload"].read() or "null")
        assert "FunctionError" not in reply, answer
        return answer

    def sweep(self) -> None:
        """Run the sweeper now, as its schedule does once a minute."""
        self.invoke("Sweeper", json.loads((self.project.directory / "events/schedule.json").read_text()))

    def stop_schedules(self) -> list[str]:
        """Until the next deploy, the sweeper and the reconciler run only when a test calls them."""
        resources = self.aws.client("cloudformation").describe_stack_resources(StackName=self.name)[
            "StackResources"
        ]
        rules = [
            each["PhysicalResourceId"] for each in resources if each["ResourceType"] == "AWS::Events::Rule"
        ]
        for rule in rules:
            self.aws.client("events").disable_rule(Name=rule)
        return rules

    @contextmanager
    def schedules_stopped(self) -> Iterator[None]:
        rules = self.stop_schedules()
        try:
            yield
        finally:
            for rule in rules:
                self.aws.client("events").enable_rule(Name=rule)

    def queues_are_empty(self) -> bool:
        """A wake-up that is still delayed does not count. 0.1.0 has one queue."""
        sqs, names = (
            self.aws.client("sqs"),
            ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"],
        )
        queues = [url for name, url in self.outputs.items() if name in ("Queue", "WakeQueue")]
        replies = (sqs.get_queue_attributes(QueueUrl=url, AttributeNames=names) for url in queues)
        return all(set(reply["Attributes"].values()) == {"0"} for reply in replies)

    def logs(self, function: str) -> str:
        pages = self.aws.client("logs").get_paginator("filter_log_events")
        lines = pages.paginate(logGroupName=self.resource(f"{function}Logs")).search("events[].message")
        return "\n".join(lines)

    def cli(self, *arguments: str, check: bool = True, **variables: str) -> subprocess.CompletedProcess[str]:
        """Run a `sursa-inbox` command against this stack."""
        return self.project.cli(
            *arguments, "--stack-name", self.name, check=check, AWS_ENDPOINT_URL=self.aws.url, **variables
        )
