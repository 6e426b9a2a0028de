"""The parameters for production, set on a live stack."""

import json

import pytest

from sursa_inbox_tools.simulator import Sursa, new_secret
from tests.acceptance.harness.ministack import MiniStack, Stack
from tests.acceptance.harness.project import Project

CERTIFICATE = "arn:aws:acm:us-east-1:000000000000:certificate/1"


def resources(stack: Stack) -> dict[str, dict[str, str]]:
    found = stack.aws.client("cloudformation").describe_stack_resources(StackName=stack.name)[
        "StackResources"
    ]
    return {each["LogicalResourceId"]: each for each in found if "Layer" not in each["ResourceType"]}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DomainName", "hooks.example.com"),
        ("CertificateArn", CERTIFICATE),
        ("VpcSubnetIds", "subnet-1"),
        ("VpcSecurityGroupIds", "sg-1"),
    ],
)
def test_half_a_pair_is_refused_before_anything_is_changed(stack: Stack, name: str, value: str) -> None:
    client, parameters = stack.aws.client("cloudformation"), [{"ParameterKey": name, "ParameterValue": value}]

    with pytest.raises(client.exceptions.ClientError, match=f"{name} needs"):
        client.update_stack(
            StackName=stack.name,
            UsePreviousTemplate=True,
            Parameters=parameters,
            Capabilities=["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"],
        )


def test_setting_them_all_replaces_nothing_and_events_go_on(ministack: MiniStack, built: Project) -> None:
    stack, sursa, secret = ministack.deploy(built, "production"), Sursa(), new_secret()
    stack.stop_schedules()
    stack.set_signing_secret(secret)
    sursa.register(stack.webhook_url, secret=secret)
    before, iam, ec2 = resources(stack), ministack.client("iam"), ministack.client("ec2")
    everything = json.dumps(
        {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
    )
    parameters = {
        "VpcSubnetIds": ",".join(each["SubnetId"] for each in ec2.describe_subnets()["Subnets"]),
        "VpcSecurityGroupIds": ec2.describe_security_groups()["SecurityGroups"][0]["GroupId"],
        "KmsKeyArn": ministack.client("kms").create_key()["KeyMetadata"]["Arn"],
        "PermissionsBoundaryArn": iam.create_policy(PolicyName="boundary", PolicyDocument=everything)[
            "Policy"
        ]["Arn"],
        "Tracing": "true",
        "DomainName": "hooks.example.com",
        "CertificateArn": CERTIFICATE,
    }

    deployed = ministack.deploy(built, stack.name, **parameters)

    after = resources(stack)
    assert [
        name for name in before if after[name]["PhysicalResourceId"] != before[name]["PhysicalResourceId"]
    ] == []
    # MiniStack puts no boundary on a role, but it does run SAM's transform, which makes two of them.
    made = ministack.client("cloudformation").get_template(StackName=stack.name, TemplateStage="Processed")[
        "TemplateBody"
    ]
    roles = [each["Properties"] for each in made["Resources"].values() if each["Type"] == "AWS::IAM::Role"]
    boundaries = [role["PermissionsBoundary"]["Fn::If"][1] for role in roles]
    assert boundaries == [{"Ref": "PermissionsBoundaryArn"}] * 7
    assert deployed.outputs["WebhookUrl"] == "https://hooks.example.com/sursa"
    sursa.emit("card.updated", "in-production", text="x" * 100_000)
    sursa.deliver()
    built.wait_for_runs(1, consumer="recorder", object="in-production")
    stack.stop_schedules()
