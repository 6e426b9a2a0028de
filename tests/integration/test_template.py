"""The template against what the functions really do, on a tour of all their work."""

import json
import random
import re
from dataclasses import replace

import pytest

from sursa_inbox import GiveUp, RetryLater
from sursa_inbox.consumers.calls import Failed
from sursa_inbox.inbox import Resources
from sursa_inbox.model.lanes.attempts import Block, BlockReason
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox_tools.cli.main import main
from sursa_inbox_tools.dev.functions import queue_batch
from sursa_inbox_tools.project import SHIPPED
from tests.support import policies
from tests.support.world import aws_error

# AWS emits these, so no test can see them. The names and dimensions are those of its documentation.
FROM_AWS = {
    ("AWS/ApiGateway", "5xx", "ApiId"),
    ("AWS/Lambda", "Duration", "FunctionName"),
    ("AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName"),
    ("AWS/States", "ExecutionsFailed", "StateMachineArn"),
}


def emitted(capsys):
    """Each metric's values, by namespace, name and dimension."""
    values = {}
    for line in map(json.loads, capsys.readouterr().out.splitlines()):
        for group in line["_aws"]["CloudWatchMetrics"]:
            dimension = ",".join(sorted(*group["Dimensions"]))
            for metric in group["Metrics"]:
                values.setdefault((group["Namespace"], metric["Name"], dimension), []).extend(
                    line[metric["Name"]]
                )
    return values


def named(metric):
    return metric["Namespace"], metric["MetricName"], metric["Dimensions"][0]["Name"]


def erase_as_large_events_come(world):
    """Whichever function has put a body into S3 then takes it out again."""
    text = random.Random(1).randbytes(100_000).hex()
    first, second, third = (world.event(object_id=name, text=text) for name in "xyy")

    def erase_at_the_put(event):
        small = {name: value for name, value in event.items() if name != "data"}
        world.before(
            lambda call: call.operation == "PutObject",
            lambda: (world.post(small), world.cli("erase", event["id"], "-y")),
        )

    erase_at_the_put(first)
    world.deliver(first, third)
    world.cli("erase", "--object", "card:y", "--yes")
    world.deliver(second)
    erase_at_the_put(world.event(object_id="z", text=text))
    world.reconcile()


@pytest.fixture
def alerts(world):
    """Gives the stack its alarm topic. Returns a function that lists what the sweeper has published."""
    [sweeper] = [each for each in world.template.resources("IAM::Role").values() if "sweeper" in repr(each)]
    [attached, *_] = sweeper["ManagedPolicyArns"]
    [grant] = world.template.resources("IAM::ManagedPolicy")[attached["Ref"]]["PolicyDocument"]["Statement"]
    variables = world.template.resources("Serverless::Function")["Sweeper"]["Environment"]["Variables"]
    alarm = world.template.resources("CloudWatch::Alarm")["ParkedAlarm"]
    assert [grant["Resource"]] == [variables["INBOX_ALARM_TOPIC"]] == alarm["AlarmActions"]

    world.grants = world.grants | {"Sweeper": world.grants["Sweeper"] | {(grant["Action"], "AlarmTopic")}}
    arn = world.clients["sns"].create_topic(Name="alarms")["TopicArn"]
    world.resources = Resources.from_variables(world.template.variables() | {"INBOX_ALARM_TOPIC": arn})
    world.cold_start()
    return lambda: [call.params for call in world.calls if call.operation == "Publish" and call.reply]


def wake_while_no_slot_is_free(world):
    """A deploy comes during a long call, so the old code passes a wake-up on to the other queue."""
    long = world.consumer("long", "job.*", timeout=600)

    def deploy_and_go_on():
        world.consumer("added", "job.*")
        world.as_function(None, lambda: world.cli("status"))
        for _ in range(2):  # the first has it read of the deploy
            world.as_function(None, lambda: world.inbox.wake_queue.wake("long"))
            world.time.advance(3)

    long.on(event := world.event("job.finished", "j1"), deploy_and_go_on)
    world.post(event)
    world.invoke("Processor", queue_batch(world.take_notices()))
    [wake_up] = world.take_notices()
    world.invoke("Processor", {"Records": [{"body": wake_up, "eventSourceARN": "arn:aws:sqs:::wake-ups"}]})


def take_a_step_in_an_overdue_timer(world):
    declare = world.consumer("desk", "job.*").consumer.after(
        "question.*", wait=0, unless="job.*", name="page"
    )
    declare(lambda event, context: context.step("call", int))
    world.deliver(world.event("question.unanswered", "q1"), world.event("question.viewed", "q2"))


@pytest.fixture
def tour(world, alerts):
    world.connect()
    app, _ = world.consumer(), world.mirror()
    large, missed = (world.event(object_id=name, text="x" * 100_000) for name in "ab")
    app.on(large, GiveUp("no"))
    world.deliver(large, b"not an event")
    world.endpoint.status = "paused"
    world.reconcile()
    world.before(lambda call: call.operation == "Query", aws_error())
    world.deliver(missed)
    erase_as_large_events_come(world)
    world.event(object_id="a", listed=False)
    world.endpoint.collections = ["support"]
    world.reconcile()
    world.sursa.change_endpoint(world.endpoint, description="so that the next is a possible loss")
    world.event("comment.created", "m1", listed=False)
    world.time.advance(minutes=16)
    world.cli("reconcile", "--since", "1h", "--trust-scope")
    world.endpoint.collections = ["support"]
    world.reconcile()
    world.cli("audit", code=1)
    wake_while_no_slot_is_free(world)
    take_a_step_in_an_overdue_timer(world)
    world.cli("sync", "mirror", "--yes", "--detach")
    world.broken = {"consumers.a": Failed("SyntaxError", "")}
    world.wait(minutes=2)
    world.broken = {}
    as_format_1 = {"format": 1, "agenda": "parked", "due_at": "2026-01-01T00:00:00.000000Z"}
    world.inbox.table.update(("object#card:a", "lane#app"), as_format_1)
    world.cli("pause", "app", "--yes")
    world.deliver(world.event(object_id="behind"))
    world.cli("resume", "app", "--yes")
    world.time.advance(60)
    world.sweep()
    world.post(world.event(object_id="unnoticed"))
    world.take_notices()
    world.wait(days=1)
    world.wait(days=91)
    world.before(lambda call: call.operation == "PutItem", aws_error())
    assert (world.post(world.event()), world.request(world.signed(b"other"), b"{}").status) == (503, 400)
    world.invoke("Rotator", {"step": "rotate", "execution": "one", "request": {}})
    return world


def test_each_role_holds_only_what_its_function_uses(tour):
    for function in tour.functions.modules:
        used = {call.needs for call in tour.calls if call.function == function}
        if ("s3:GetObject", "Bodies/*") in used:  # S3 asks for this too, before it says that a key is missing
            used |= {("s3:ListBucket", "Bodies")}
        spare = {grant for grant in tour.grants[function] - used if not grant[0].startswith("logs:")}
        # Lambda's poller makes these calls, with the processor's role.
        polling = {
            (f"sqs:{action}", queue)
            for action in ("ReceiveMessage", "DeleteMessage", "GetQueueAttributes")
            for queue in ("Queue", "WakeQueue")
        }
        assert spare == (polling - used if function == "Processor" else set()), function


def test_only_the_reconciler_and_the_rotator_may_read_the_admin_key(world):
    need = ("secretsmanager:GetSecretValue", "AdminKey")
    assert {name for name in world.functions.modules if policies.allows(world.grants[name], need)} == {
        "Reconciler",
        "Rotator",
    }


def test_every_metric_of_an_alarm_or_the_dashboard_is_emitted(capsys, tour):
    names = set(map(named, tour.template.resources("CloudWatch::Alarm").values()))
    [dashboard] = tour.template.resources("CloudWatch::Dashboard").values()
    for widget in json.loads(dashboard["DashboardBody"]["Sub"])["widgets"]:
        for first, *rest in widget["properties"].get("metrics", ()):
            search = None if rest else re.search(r'{(\w+),([\w,]+)}.*MetricName="(\w+)"', first["expression"])
            names.add((search[1], search[3], search[2]) if search else (first, *rest[:2]))
    assert names == set(emitted(capsys)) | FROM_AWS


def ringing(world, values):
    """The alarms on one of the inbox's own metrics that these values would ring, as one period."""
    names = set()
    for name, alarm in world.template.resources("CloudWatch::Alarm").items():
        if alarm.get("Namespace") != "SursaInbox":
            continue
        if seen := values.get(named(alarm)):
            value = {"Sum": sum, "Maximum": max}[alarm["Statistic"]](seen)
            rings = (value < alarm["Threshold"]) == (alarm["ComparisonOperator"] == "LessThanThreshold")
        else:
            rings = alarm["TreatMissingData"] == "breaching"
        names |= {name.removesuffix("Alarm")} if rings else set()
    return names


@pytest.mark.parametrize("connected", [False, True])
def test_a_quiet_weekend_rings_no_alarm(world, capsys, connected):
    if connected:
        world.connect()
    world.request({}, b"a passing scanner")
    world.reconcile(60 * 48)
    world.sweep()
    values = emitted(capsys)
    assert ringing(world, values) == set()
    assert ringing(world, {}) == {"SweeperStopped", "ReconcilerStopped"}


def test_stuck_work_rings_its_alarms_but_a_pause_rings_none(world, capsys):
    def after(minutes):
        world.wait(minutes=minutes)
        world.reconcile(0)
        return ringing(world, emitted(capsys))

    app, _ = world.consumer(), world.consumer("paused")
    world.cli("pause", "paused", "-y")
    world.deliver(world.event())
    assert after(60) == set()
    app.always = ValueError()
    world.deliver(world.event())
    assert [after(14), after(1)] == [set(), {"Unfinished"}]
    app.always = GiveUp("no")
    after(5)
    assert after(1) == {"Parked"}


def test_an_alert_gives_a_renamed_consumer_its_new_name(world, alerts):
    world.consumer("fresh", formerly="old").always = GiveUp("no")
    world.deliver(world.event())
    world.sweep()
    [alert] = alerts()
    assert "--consumer fresh" in alert["Message"] and "old" not in alert["Subject"] + alert["Message"]


def test_the_topic_hears_once_of_each_consumer_that_parks_or_keeps_failing(world, alerts):
    def told():
        messages = (json.loads(each["Message"]) for each in alerts())
        return [(each["consumer"], each["trouble"]) for each in messages]

    search, billing = world.consumer("search"), world.consumer("billing")
    search.always, billing.always = GiveUp("a private reason"), RetryLater(3600)
    world.deliver(world.event())
    world.before(lambda call: call.operation == "Publish", aws_error())
    for minutes in (1, 1, 12):
        world.wait(minutes=minutes)
    assert (told(), len(world.logged("alert_failed"))) == ([("search", "parked")], 1)
    world.wait(minutes=2)
    assert told() == [("search", "parked"), ("billing", "unfinished")]
    assert "search" in alerts()[0]["Subject"]
    assert "private" not in repr(alerts())

    search.always = None
    world.cli("retry", "--all", "--consumer", "search", "-y")
    world.process()
    world.wait(minutes=1)
    search.always = GiveUp("again")
    world.deliver(world.event())
    world.wait(minutes=1)
    assert told()[2:] == [("search", "parked")]


@pytest.mark.in_memory
def test_a_paused_consumers_2000_parked_lanes_do_not_hide_anothers_one(world, capsys):
    world.consumer().always = GiveUp("no")
    world.inbox.pauses.pause("a-paused")
    now, block = world.time.now(), Block(BlockReason.PARKED, "evt_1")
    for number in range(2000):
        lane = Lane(f"object#card:p{number}", "a-paused")
        world.inbox.lanes.change(lane, lambda found: replace(found.with_backlog(now, now), block=block))
    world.deliver(world.event())
    world.wait(minutes=1)
    values = emitted(capsys)
    assert values["SursaInbox", "ParkedLanes", "Stack"] == [1]
    assert "Parked" in ringing(world, values)


def test_each_alarm_names_a_real_command_and_is_in_the_runbook(world):
    runbook = (SHIPPED / "docs/runbook.md").read_text()
    for name, alarm in world.template.resources("CloudWatch::Alarm").items():
        program, command, *flags = re.search(r"Next: (.+)", alarm["AlarmDescription"]["Sub"])[1].split()
        if program == "sam":
            assert (command, flags[1] in world.functions.modules) == ("logs", True)
        else:
            main.get_command(None, command).make_context(command, flags)
        assert f"| {name.removesuffix('Alarm')} |" in runbook


def test_refused_signatures_ring_only_while_none_is_accepted(world, capsys):
    for accepted, rings in ((0, True), (1, False)):
        world.request(world.signed(b"other"), b"{}")
        world.deliver(*(world.event() for _ in range(accepted)))
        assert ("SignaturesFailing" in ringing(world, emitted(capsys))) == rings


def test_a_pause_silences_a_lane_that_was_failing_and_a_dead_processor_rings(world, capsys):
    world.consumer().always = RetryLater(86400)
    world.deliver(world.event())
    world.cli("pause", "app", "-y")
    for rings in (False, True):
        world.time.advance(minutes=15)
        world.sweep()
        assert ("Unfinished" in ringing(world, emitted(capsys))) == rings
        world.post(world.event())
