"""`connect`, `disconnect` and `doctor` on a stack with a domain, a key or a VPC."""

import json
import re
import shlex
import sys
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from runpy import run_path

import pytest
from botocore.exceptions import ClientError, ConnectTimeoutError

from sursa_inbox.consumers.modules import passed_over
from sursa_inbox_tools.project import CONSUMERS, SHIPPED
from sursa_inbox_tools.simulator import Response
from tests.support.crashes import at_every_call
from tests.support.world import URL, Killed, ids

DOMAIN = "https://hooks.example.com/sursa"
TARGET = "d-1.execute-api.us-east-1.amazonaws.com"


def finding(world, check, *flags):
    lines = world.cli("doctor", "--json", *flags, code=None).splitlines()
    [found] = [
        each
        for each in (json.loads(line) for line in lines if line.startswith("{"))
        if each["check"] == check
    ]
    return found["status"], found["text"]


# The domain


def add_domain(world, *, resolves=True):
    world.connect(events=("card.*",), collections=("support",))
    world.reconcile()
    world.outputs = {"WebhookUrl": DOMAIN, "ApiUrl": URL, "DomainTarget": TARGET}
    world.addresses |= {DOMAIN} if resolves else set()


def test_a_first_connect_registers_the_domain(world, monkeypatch):
    world.sursa.endpoints.clear()
    world.outputs, world.addresses = {"WebhookUrl": DOMAIN, "ApiUrl": URL, "DomainTarget": TARGET}, {DOMAIN}
    monkeypatch.setenv("SURSA_ADMIN_KEY", world.sursa.admin_key)
    world.cli("connect", "--events", "*", "--all-collections", "--yes")
    assert [each.url for each in world.sursa.endpoints.values()] == [DOMAIN]


def test_a_domain_that_leads_nowhere_fails_doctor_and_moves_nothing(world):
    add_domain(world, resolves=False)
    status, text = finding(world, "domain")
    assert status == "fail" and f"Point hooks.example.com to {TARGET}" in text
    assert TARGET in world.cli("connect", "--yes", code=1)
    assert [each.url for each in world.sursa.endpoints.values()] == [URL]
    world.addresses.add(DOMAIN)
    assert finding(world, "domain")[0] == "warn"


@at_every_call("Operator", only=lambda call: call.operation.startswith(("Put", "Update")))
@pytest.mark.parametrize("dies", [False, True])
def test_a_move_loses_no_event_and_leaves_no_blind_time_wherever_it_is_interrupted(
    world, crash, dies, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    add_domain(world)
    app, events = world.consumer(), []

    def publish():
        """No delivery is made, so the old endpoint's go with it."""
        world.time.advance(1)
        events.append(world.sursa.emit("card.updated", f"c{len(events)}"))
        world.sursa.emit("card.updated", "other", collection="finance")

    publish()
    crash.arm(None if dies else publish)
    with suppress(Killed):
        world.cli("connect", "--yes")
    publish()
    world.cli("connect", "--yes")
    publish()
    for _ in range(2):
        world.sursa.deliver()
        world.reconcile()

    [endpoint] = world.sursa.endpoints.values()
    assert (endpoint.url, endpoint.collections, world.inbox.signing_secret.read()) == (
        DOMAIN,
        ["support"],
        endpoint.secret,
    )
    assert sorted(app.done) == sorted(ids(*events))
    progress = world.inbox.setup.progress.read()
    assert progress.coverage.blind_spans(progress.began) == []
    world.cli("audit")
    assert "Nothing was changed" in world.cli("connect")


def test_a_move_that_sursa_refuses_leaves_the_endpoint_as_it_was(world):
    add_domain(world)
    before = world.inbox.setup.connection.read()
    world.before(
        lambda call: "old_endpoint_id" in repr(call.params),
        lambda: world.sursa.fail("/v1/webhooks", Response(403)),
    )
    world.cli("connect", "--yes", code=1)
    assert world.inbox.setup.connection.read() == before


def test_an_address_that_was_changed_in_sursa_needs_no_new_endpoint(world):
    add_domain(world)
    world.endpoint.url = DOMAIN
    world.cli("connect", "--yes")
    connection = world.inbox.setup.connection.read()
    assert (connection.url, [connection.endpoint_id]) == (DOMAIN, list(world.sursa.endpoints))


# The network


@pytest.mark.parametrize(
    ("operation", "words"),
    [
        ("GetItem", "the table.*endpoint for dynamodb"),
        ("GetQueueAttributes", "the queues.*endpoint for sqs"),
        ("GetObject", "the bucket.*endpoint for s3"),
        ("GetSecretValue", "the secrets.*endpoint for secretsmanager"),
    ],
)
def test_doctor_names_what_the_processor_cannot_reach(world, operation, words):
    world.connect()
    for error, expected in (
        (ConnectTimeoutError(endpoint_url="https://service"), words),
        (ClientError({"Error": {"Code": "AccessDeniedException"}}, operation), "permissions boundary"),
    ):
        world.before(lambda call: (call.function, call.operation) == ("Processor", operation), error)
        status, text = finding(world, "processor's network")
        assert status == "fail" and re.search(expected, text) and text.count("cannot use") == 1


@pytest.mark.parametrize(("reader", "expected"), [(True, "fail"), (False, "warn")])
def test_a_processor_without_a_way_to_sursa_fails_if_it_reads_objects(world, reader, expected):
    world.connect(reader=reader)
    world.before(
        lambda call: call.function == "Processor", lambda: world.sursa.fail("/v1/webhook-events", Response(0))
    )
    status, text = finding(world, "processor's network")
    assert status == expected and "NAT gateway" in text


# The key


def documented_policy(world):
    [statements] = re.findall(r"```json\n(.*?)```", (SHIPPED / "docs/production.md").read_text(), re.S)
    for name, value in {
        "ACCOUNT": "123456789012",
        "REGION": "us-east-1",
        "STACK": world.resources.stack,
    }.items():
        statements = statements.replace(name, value)
    return {each["Sid"]: each for each in json.loads(statements)}


DENY_ALL = {"Effect": "Deny", "Principal": "*", "Action": "kms:Dec*", "Resource": "*"}
KEY_POLICIES = {
    "as documented": (lambda p: None, "ok", "lets in"),
    "no alarms": (lambda p: p.pop("Alarms"), "fail", "no alarm reaches anyone"),
    "no logs": (lambda p: p.pop("Logs"), "fail", "logs are lost"),
    "too few actions": (lambda p: p["Alarms"].update(Action="kms:Decrypt"), "fail", "kms:GenerateDataKey"),
    "another region": (
        lambda p: p["Logs"].update(Principal={"Service": "logs.eu-west-1.amazonaws.com"}),
        "fail",
        "logs",
    ),
    "another stack": (
        lambda p: p["Logs"]["Condition"]["ArnLike"].update(
            {"kms:EncryptionContext:aws:logs:arn": "arn:*:log-group:other-*"}
        ),
        "fail",
        "logs",
    ),
    "a denial": (lambda p: p.update(Deny=DENY_ALL), "fail", "does not let"),
    "an unknown condition": (
        lambda p: p.update(Deny=DENY_ALL | {"Condition": {"Bool": {"a:b": "c"}}}),
        "warn",
        "cannot be judged",
    ),
}


@pytest.fixture
def key(world):
    world.connect()
    topic = world.clients["sns"].create_topic(Name=f"{world.resources.stack}-AlarmTopic-1")["TopicArn"]
    arn = world.clients["kms"].create_key()["KeyMetadata"]["Arn"]
    world.outputs |= {"KmsKeyArn": arn, "AlarmTopic": topic}
    for_a_key = {("kms:DescribeKey", "KmsKeyArn"), ("kms:GetKeyPolicy", "KmsKeyArn")}
    world.grants = world.grants | {"Operator": world.grants["Operator"] | for_a_key}
    return arn


@pytest.mark.parametrize("name", KEY_POLICIES)
def test_doctor_judges_the_keys_policy(world, key, name):
    change, expected, words = KEY_POLICIES[name]
    change(statements := documented_policy(world))
    policy = json.dumps({"Statement": [*statements.values()]})
    world.clients["kms"].put_key_policy(KeyId=key, PolicyName="default", Policy=policy)
    status, text = finding(world, "key")
    assert status == expected and words in text


def test_doctor_fails_on_a_disabled_key(world, key):
    world.clients["kms"].disable_key(KeyId=key)
    status, text = finding(world, "key")
    assert status == "fail" and "is Disabled" in text


# Alarms and tearing down


@pytest.fixture
def subscribers(world):
    world.connect()
    sns = world.clients["sns"]
    world.outputs["AlarmTopic"] = topic = sns.create_topic(Name="alarms")["TopicArn"]
    return lambda: [
        each["Endpoint"] for each in sns.list_subscriptions_by_topic(TopicArn=topic)["Subscriptions"]
    ]


def test_connect_asks_for_an_alarm_address_until_the_topic_has_one(world, subscribers, monkeypatch):
    assert "--alarm-email" in world.cli("connect", "--yes")
    monkeypatch.setattr(
        "click.testing._NamedTextIOWrapper.isatty", lambda self: self is sys.stdin, raising=False
    )
    world.cli("connect", input="\ny\n")
    assert subscribers() == []
    assert "give one email address" in world.cli("connect", input="ops\nops@example.com\ny\n")
    assert subscribers() == ["ops@example.com"]
    assert "email" not in world.cli("connect")


@pytest.mark.parametrize(
    "typed", [" ops@example.com\n", "'ops@example.com'", "Ops <ops@example.com>", "mailto:ops@example.com"]
)
def test_an_alarm_address_may_be_pasted(world, subscribers, typed):
    world.cli("connect", "--alarm-email", typed, "--yes")
    assert subscribers() == ["ops@example.com"]


def test_after_the_commands_that_disconnect_prints_the_policies_can_be_deleted(world):
    world.connect()
    iam = world.clients["iam"]
    document = json.dumps(
        {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
    )
    policies = {
        name: iam.create_policy(PolicyName=name, PolicyDocument=document)["Policy"]["Arn"]
        for name in ("ViewerPolicy", "OperatorPolicy", "SetupPolicy")
    }
    world.outputs |= policies
    iam.create_role(RoleName="support", AssumeRolePolicyDocument="{}")
    iam.create_user(UserName="on-call")
    iam.create_group(GroupName="admins")
    iam.attach_role_policy(RoleName="support", PolicyArn=policies["ViewerPolicy"])
    iam.attach_user_policy(UserName="on-call", PolicyArn=policies["OperatorPolicy"])
    iam.attach_group_policy(GroupName="admins", PolicyArn=policies["SetupPolicy"])

    for command in re.findall(r"aws iam (.+)", world.cli("disconnect", "--yes")):
        operation, *flags = shlex.split(command)
        arguments = {
            flag.title().replace("-", ""): value for flag, value in zip(flags[::2], flags[1::2], strict=True)
        }
        getattr(iam, operation.replace("-", "_"))(**arguments)

    assert [iam.get_policy(PolicyArn=arn)["Policy"]["AttachmentCount"] for arn in policies.values()] == [
        0,
        0,
        0,
    ]


# The project


@pytest.fixture
def project(world):
    CONSUMERS.mkdir(parents=True)
    Path("template.yaml").touch()
    world.connect()


@pytest.mark.parametrize("flags", [(), ("--offline",)])
@pytest.mark.parametrize("name", ["ab_test.py", "tests/a.py", "UPPER.PY", "a.py.txt", "a copy.py"])
def test_doctor_and_the_build_name_a_consumer_that_is_not_loaded(world, project, name, flags):
    (CONSUMERS / name).parent.mkdir(exist_ok=True)
    (CONSUMERS / name).write_text('app = Consumer("app", late="skip")')
    for other in ("helper.py", "notes.txt", "a.pyc", "a.pyi"):
        (CONSUMERS / other).touch()
    status, text = finding(world, "files", *flags)
    assert status == "warn" and f"consumer in {name}," in text
    build = run_path(str(SHIPPED / "functions/processor/sam-build/build_processor.py"))
    assert build["passed_over"](CONSUMERS) == passed_over(CONSUMERS) == [Path(name)]


def test_the_build_names_a_requirements_file_that_is_utf_16(project, tmp_path):
    Path("requirements.txt").write_text("requests\n", encoding="utf-16")
    build = run_path(str(SHIPPED / "functions/processor/sam-build/build_processor.py"))
    with pytest.raises(SystemExit, match=r"requirements\.txt is UTF-16: save it as UTF-8"):
        build["main"]("arm64", str(tmp_path / "built"), "Makefile")


@pytest.mark.parametrize(("megabytes", "expected"), [(116, "ok"), (180, "warn"), (200, "fail")])
def test_doctor_says_that_a_build_is_too_large_before_the_deploy_does(world, project, megabytes, expected):
    for name, size in (("Processor/pandas", megabytes), ("InboxLayer/python", 53)):
        Path(".aws-sam/build", name).mkdir(parents=True)
        with Path(".aws-sam/build", name, "sparse").open("wb") as file:
            file.truncate(size * 2**20)
    status, text = finding(world, "size", "--offline")
    assert (status, "250" in text, "pandas" in text) == (expected, True, expected != "ok")


def cut_short_after_registering(world):
    add_domain(world)
    old = world.endpoint
    world.before(lambda call: len(world.sursa.endpoints) == 2, Killed())
    with suppress(Killed):
        world.cli("connect", "--yes")
    assert len(world.sursa.endpoints) == 2
    return old


def test_a_move_whose_old_endpoint_was_deleted_leaves_one_endpoint(world):
    old = cut_short_after_registering(world)
    del world.sursa.endpoints[old.id]
    world.cli(
        "connect", "--events", "card.*", "--collection", "support", "--replace-endpoint", "--yes", code=None
    )
    assert [each.url for each in world.sursa.endpoints.values()] == [DOMAIN]


def test_a_move_can_be_called_off_without_replacing_the_endpoint(world):
    old = cut_short_after_registering(world)
    world.cli("connect", "--url", URL, "--yes", code=None)
    assert list(world.sursa.endpoints) == [old.id]


def test_a_move_that_is_finished_days_later_ends_with_an_active_endpoint(world):
    cut_short_after_registering(world)
    for number in range(3):
        world.sursa.emit("card.updated", f"c{number}")
    for _ in range(90):
        world.time.advance(3600)
        world.sursa.deliver()
    world.cli("connect", "--yes", code=None)
    assert [each.status for each in world.sursa.endpoints.values()] == ["active"]


def test_a_move_from_a_disabled_endpoint_is_refused_before_it_registers_another(world):
    add_domain(world)
    world.endpoint.status = "disabled"
    world.cli("connect", "--yes", code=None)
    world.cli("disconnect", "--yes", code=None)
    assert len(world.sursa.endpoints) <= 1


def test_an_event_that_shows_up_late_in_the_feed_is_not_lost_by_a_move(world):
    add_domain(world)
    app = world.consumer()
    world.time.advance(5)
    event = world.sursa.emit("card.updated", "c1", feed_delay=timedelta(minutes=2))
    world.time.advance(5)
    world.cli("connect", "--yes", code=None)
    for _ in range(3):
        world.time.advance(1000)
        world.sursa.deliver()
        world.reconcile()
    assert app.done == ids(event)
