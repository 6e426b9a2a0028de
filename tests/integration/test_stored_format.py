"""What a deployed stack has stored must open in every later version. The sample is never regenerated."""

import json
from pathlib import Path

from sursa_inbox_tools.local.functions import queue_batch
from sursa_inbox_tools.simulator import sign

STORED = json.loads((Path(__file__).parents[1] / "cases/stored-format-1.json").read_text())
LONG = "x" * 66_000


def test_rows_bodies_notices_and_secrets_of_format_1_still_work(world):
    world.connect()
    for row in STORED["rows"]:
        body = {"body": {"B": row["body"]["B"].encode()}} if "body" in row else {}
        world.clients["dynamodb"].put_item(TableName=world.resources.table, Item=row | body)
    for key, body in STORED["bodies"].items():
        world.clients["s3"].put_object(
            Bucket=world.resources.bucket, Key=key, Body=body.replace("LONG", LONG)
        )
    world.inbox.signing_secret.write(STORED["signing_secret"])
    world.time.advance(hours=1)
    app, mirrored = world.consumer(), world.mirror()
    for name in ("done", "parked", "large"):
        world.event(object_id=name)

    world.invoke("Processor", queue_batch(STORED["notices"]))
    assert [(event.object.id, bool(context.replay)) for event, context in app.calls] == [
        ("done", True),
        ("large", False),
    ]
    assert app.calls[1][0].data["text"] == LONG
    assert "1 withheld, 1 unreadable" in world.cli("status")
    assert "GiveUp: no" in world.cli("lanes")
    world.cli("retry", "--all", "--consumer", "app", "--yes")
    world.wait(minutes=1)
    world.wait(minutes=1)
    assert (len(app.done), {name for name, _ in mirrored}, world.unfinished()) == (
        4,
        {"done", "parked", "large"},
        [],
    )
    assert world.inbox.setup.rotation.read().last.execution == "one"

    duplicate = next(
        row["body"]["B"] for row in STORED["rows"] if row.get("state") == {"S": "closed"}
    ).encode()
    headers = sign(STORED["signing_secret"].split()[1:], "e", int(world.time.now().timestamp()), duplicate)
    assert world.request(headers, duplicate).status == 204
    world.process()
    assert len(app.done) == 4


def test_the_resources_that_hold_data_keep_their_names_and_outlive_the_stack(world):
    resources = world.template.document["Resources"]
    kept = {name for name, each in resources.items() if each.get("UpdateReplacePolicy") == "Retain"}
    assert kept == {"Table", "Bodies", "SigningSecret", "AdminKey", "ReaderKey"}
    for name in kept:
        assert resources[name]["DeletionPolicy"] == "RetainExceptOnCreate"
        assert "SecretString" not in resources[name]["Properties"]
