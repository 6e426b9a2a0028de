"""Each parameter for production reaches every resource of its kind. A kind that is not listed here fails."""

import pytest

from sursa_inbox_tools.dev.intrinsics import Intrinsics
from sursa_inbox_tools.dev.template import Template
from sursa_inbox_tools.project import SHIPPED
from tests.support.policies import listed, role_grants

KEY, BOUNDARY = "arn:aws:kms:us-east-1:123456789012:key/1", "arn:aws:iam::123456789012:policy/boundary"
ALL = {
    "VpcSubnetIds": "subnet-1, subnet-2",
    "VpcSecurityGroupIds": "sg-1",
    "KmsKeyArn": KEY,
    "PermissionsBoundaryArn": BOUNDARY,
    "Tracing": "true",
    "DomainName": "hooks.example.com",
    "CertificateArn": "arn:aws:acm:us-east-1:123456789012:certificate/1",
}
WHERE_THE_KEY_GOES = {
    "DynamoDB::Table": ("SSESpecification", "KMSMasterKeyId"),
    "S3::Bucket": (
        "BucketEncryption",
        "ServerSideEncryptionConfiguration",
        0,
        "ServerSideEncryptionByDefault",
        "KMSMasterKeyID",
    ),
    "SQS::Queue": ("KmsMasterKeyId",),
    "SNS::Topic": ("KmsMasterKeyId",),
    "SecretsManager::Secret": ("KmsKeyId",),
    "Logs::LogGroup": ("KmsKeyId",),
}
WITH_A_ROLE = ("IAM::Role", "Serverless::StateMachine")
NEITHER_DATA_NOR_ROLE = (
    *("ApiGatewayV2::", "CloudWatch::", "IAM::ManagedPolicy", "Lambda::Permission", "SNS::Subscription"),
    *("Serverless::Function", "Serverless::LayerVersion"),
)
NOTHING = object()


class Deployed:
    """The template, with its conditions and parameters worked out."""

    def __init__(self, **parameters):
        self.template = Template(SHIPPED / "template.yaml")
        self.template.refs |= parameters
        self.intrinsics = Intrinsics(self.template.document, self.template.refs)
        specs = self.template.document["Resources"].items()
        self.resources = {
            name: (spec["Type"].removeprefix("AWS::"), self.worked_out(spec.get("Properties", {})))
            for name, spec in specs
            if "Condition" not in spec or self.holds(spec["Condition"])
        }
        self.globals = self.worked_out(self.template.document["Globals"]["Function"])

    def holds(self, condition):
        return self.intrinsics.text({"Condition": condition}) == "true"

    def worked_out(self, node):
        match node:
            case {"If": [condition, yes, no]}:
                return self.worked_out(yes if self.holds(condition) else no)
            case {"Ref": name}:
                return NOTHING if name == "AWS::NoValue" else self.template.refs.get(name, name)
            case dict():
                return {
                    key: value
                    for key, each in node.items()
                    if (value := self.worked_out(each)) is not NOTHING
                }
            case list():
                return [value for value in map(self.worked_out, node) if value is not NOTHING]
        return node

    def of(self, *kinds):
        return {name: properties for name, (kind, properties) in self.resources.items() if kind in kinds}

    def statements(self, name):
        """Of a managed policy, or of all that are attached to a role."""
        names = self.resources[name][1].get("ManagedPolicyArns", [name])
        return [each for policy in names for each in self.resources[policy][1]["PolicyDocument"]["Statement"]]

    def key_uses(self, name):
        return {
            (action, service["Sub"].partition(".")[0])
            for each in self.statements(name)
            if each["Resource"] == KEY and "Condition" in each
            for action in listed(each["Action"])
            for service in each["Condition"]["StringEquals"]["kms:ViaService"]
        }


@pytest.fixture(scope="module")
def on():
    return Deployed(**ALL)


def key_uses_of(actions):
    """By AWS's guides: a read decrypts, and a write also makes a data key, except in DynamoDB."""
    for service, name in (action.split(":") for action in actions):
        if service in ("dynamodb", "s3", "sqs", "secretsmanager") or (service, name) == ("sns", "Publish"):
            yield "kms:Decrypt", service
            if service != "dynamodb" and name.startswith(("Put", "Send", "Publish")):
                yield "kms:GenerateDataKey", service


def test_every_kind_of_resource_has_been_thought_of(on):
    known = (*WHERE_THE_KEY_GOES, *WITH_A_ROLE, *NEITHER_DATA_NOR_ROLE)
    assert [name for name, (kind, _) in on.resources.items() if not kind.startswith(known)] == []


@pytest.mark.parametrize("kind", WHERE_THE_KEY_GOES)
def test_the_key_encrypts_every_store(on, kind):
    assert on.of(kind)
    for name, found in on.of(kind).items():
        assert not found.get("SqsManagedSseEnabled"), name
        for step in WHERE_THE_KEY_GOES[kind]:
            found = found[step]
        assert found == KEY, name


def test_every_role_and_operator_may_use_the_key_for_what_it_reads_and_writes(on):
    for function in on.of("Serverless::Function"):
        actions = [action for action, _ in role_grants(on.template, function)]
        actions += [action for each in on.statements(f"{function}Role") for action in listed(each["Action"])]
        assert set(key_uses_of(actions)) <= on.key_uses(f"{function}Role"), function
    for policies in (["ViewerPolicy"], ["OperatorPolicy"], ["OperatorPolicy", "SetupPolicy"]):
        actions = [
            action for name in policies for each in on.statements(name) for action in listed(each["Action"])
        ]
        assert set(key_uses_of(actions)) <= set().union(*map(on.key_uses, policies)), policies
    assert {action for action, _ in on.key_uses("ViewerPolicy")} == {"kms:Decrypt"}


def test_every_role_has_the_boundary(on):
    assert {each.get("PermissionsBoundary") for each in on.of(*WITH_A_ROLE).values()} == {BOUNDARY}
    assert all(
        each["Role"]["GetAtt"] == f"{name}Role.Arn" for name, each in on.of("Serverless::Function").items()
    )


@pytest.mark.parametrize("spelling", ["true", "True", "TRUE"])
def test_tracing_reaches_every_function_and_the_state_machine(spelling):
    traced = Deployed(Tracing=spelling)
    for name, function in traced.of("Serverless::Function").items():
        assert (traced.globals | function)["Tracing"] == "Active"
        assert any("xray:PutTraceSegments" in each["Action"] for each in traced.statements(f"{name}Role"))
    for machine in traced.of("Serverless::StateMachine").values():
        assert machine["Tracing"] == {"Enabled": True} and "xray:GetSamplingRules" in repr(
            machine["Policies"]
        )


def test_only_the_processor_is_in_the_vpc_and_may_make_its_interfaces(on):
    functions = on.of("Serverless::Function")
    assert [name for name, each in functions.items() if "VpcConfig" in each] == ["Processor"]
    assert [name for name in functions if "ec2:" in repr(on.statements(f"{name}Role"))] == ["Processor"]


def test_with_none_set_nothing_of_them_is_in_the_stack(on):
    off = Deployed()
    text = repr((off.resources, off.globals))
    words = ("kms", "xray", "ec2:", "vpc", "boundary", "domain", "_tracing", "_tracer")
    assert [word for word in words if word in text.lower()] == []
    assert all(queue["SqsManagedSseEnabled"] for queue in off.of("SQS::Queue").values())


def test_setting_them_changes_no_property_that_would_replace_a_resource_or_reset_a_secret(on):
    updated_in_place = {
        *("SSESpecification", "BucketEncryption", "KmsKeyId", "KmsMasterKeyId", "SqsManagedSseEnabled"),
        *("PermissionsBoundary", "ManagedPolicyArns", "PolicyDocument", "Policies", "VpcConfig", "Tracing"),
    }
    for name, (_, before) in Deployed().resources.items():
        after = on.resources[name][1]
        assert {key for key in {*before, *after} if before.get(key) != after.get(key)} <= updated_in_place, (
            name
        )
