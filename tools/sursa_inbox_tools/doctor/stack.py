"""Is the stack whole, and connected as it should be?"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from functools import partial

from sursa_inbox import clock, wiring
from sursa_inbox.endpoint import health
from sursa_inbox.endpoint.access import NO_ADMIN_KEY, NO_READER_KEY, NOT_CONNECTED, Access
from sursa_inbox.errors import InboxError
from sursa_inbox.model.endpoint.connection import Connection
from sursa_inbox.model.endpoint.signatures import read_secrets
from sursa_inbox.sursa.api import Admin
from sursa_inbox_tools.doctor.assumptions import check_assumptions
from sursa_inbox_tools.doctor.consumers import check_consumers, check_renames
from sursa_inbox_tools.doctor.findings import Finding, Skip, Warn, check
from sursa_inbox_tools.doctor.key_policy import check_key
from sursa_inbox_tools.doctor.network import check_reach, check_receiver
from sursa_inbox_tools.doctor.reader_scope import compare_with_endpoint
from sursa_inbox_tools.operations import alarm_topic, blind_spans
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count, span

STALE_CHECKPOINT = timedelta(hours=2)


def check_stack(stack: Stack) -> Iterator[Finding]:
    inbox = stack.inbox
    yield check("stack", partial(_status, stack))
    if alarm_topic.exists(stack):
        yield check("alarms", partial(_alarms, stack))
    yield check("signing secret", partial(_secret, stack))
    found = inbox.setup.connection.read()
    connection = found if found and found.live else None
    url = (connection and connection.url) or stack.outputs["WebhookUrl"]
    yield check("receiver", partial(check_receiver, stack, url))
    if "DomainTarget" in stack.outputs and url != stack.outputs["WebhookUrl"]:
        yield check("domain", partial(_unused_domain, stack))
    if "KmsKeyArn" in stack.outputs:
        yield check("key", partial(check_key, stack))
    admin_key = check("admin key", partial(_admin_key, stack, connection))
    yield admin_key
    reader_key = check("reader key", partial(_reader_key, wiring.access(inbox)))
    yield reader_key
    admin = stack.access.admin() if admin_key.status != "fail" else None
    yield check("processor's network", partial(check_reach, stack, reads_objects=reader_key.status != "warn"))
    deployed = check("processor", lambda: f"it answers, with {count(len(stack.catalog.specs), 'consumer')}")
    yield deployed
    specs = stack.catalog.specs.values() if deployed.status == "ok" else ()

    if connection is None:
        yield Finding("fail", "endpoint", NOT_CONNECTED)
    else:
        yield check("endpoint", partial(_endpoint, stack, admin, connection))
        yield check("scope", partial(_scope, stack, connection))
        yield check("recovery", partial(_recovery, stack, connection))
        reader = wiring.access(inbox).reader(connection) if reader_key.status == "ok" else None
        mirrored = {spec.mirrors for spec in specs if spec.mirrors} or {"card"}
        yield from check_assumptions(inbox, connection, admin, reader, mirrored)
        yield check("reader key's scope", partial(compare_with_endpoint, inbox, connection, admin, reader))
    if deployed.status == "ok":
        types = None
        with suppress(InboxError):  # "assumed: Catalog" reports it
            types = admin.catalog() if admin else None
        scope = connection.scope if connection else None
        yield from check_consumers(stack.catalog, scope, types, reader_key.status != "warn")
        if deployment := inbox.deployments.read():
            yield from check_renames(stack.catalog, deployment.renames, stack.flags)


def _status(stack: Stack) -> str:
    if "FAILED" in stack.status:
        raise InboxError(
            f"{stack.name} is {stack.status}. See its events in CloudFormation, then run `sam deploy`."
        )
    if "ROLLBACK" in stack.status or "PROGRESS" in stack.status:
        raise Warn(f"{stack.name} is {stack.status}, so it may not run what you last deployed.")
    if mismatch := stack.version_mismatch():
        raise Warn(mismatch)
    return f"{stack.name} is {stack.status}"


def _alarms(stack: Stack) -> str:
    if (heard := alarm_topic.is_heard(stack)) is None:
        raise Skip(f"cannot list the subscribers of {stack.outputs['AlarmTopic']}")
    if not heard:
        raise Warn(alarm_topic.UNHEARD)
    return "their topic has a confirmed subscriber"


def _secret(stack: Stack) -> str:
    secrets = read_secrets(stack.inbox.signing_secret.read())
    rotation = stack.inbox.setup.rotation.read()
    if rotation and rotation.attempt:
        raise InboxError(
            "A rotation is unfinished, so Sursa may have a secret that is not stored. Run `sursa-inbox rotate`."
        )
    last = rotation.last if rotation else None
    overlapping = last and clock.now() < last.at + timedelta(seconds=last.retirement.wait_seconds, hours=1)
    if len(secrets) > 1 and not overlapping:
        raise Warn(
            f"{len(secrets)} secrets are accepted, outside any overlap. Run `sursa-inbox rotate --now`."
        )
    return count(len(secrets), "well-formed secret") + (
        f", rotated {span(clock.now() - last.at)} ago" if last else ""
    )


def _unused_domain(stack: Stack) -> str:
    check_receiver(stack, url := stack.outputs["WebhookUrl"])
    raise Warn(f"It leads to the receiver, but Sursa sends elsewhere. Run `sursa-inbox connect --url {url}`.")


def _admin_key(stack: Stack, connection: Connection | None) -> str:
    stored = wiring.access(stack.inbox).admin()
    for admin in filter(None, (stored, stack.access.admin() if stack.access.own_admin_key else None)):
        admin.feed(clock.now(), None, limit=1)
    if stored is None:
        if connection and connection.admin_key_in_aws:
            raise InboxError(NO_ADMIN_KEY)
        raise Warn("There is none in AWS, so nothing is recovered, resumed or rotated by itself.")
    return "it reads the feed"


def _reader_key(access: Access) -> str:
    if not access.reader_key():
        raise Warn(NO_READER_KEY)
    access.check_reader_key()
    return "Sursa knows it, and it does not open the feed"


def _endpoint(stack: Stack, admin: Admin | None, connection: Connection) -> str:
    if admin is None or not connection.endpoint_id:
        raise Skip("needs the admin key and the endpoint's id")
    if connection.move:
        raise InboxError(f"Its move to {connection.move.url} is unfinished. Run `sursa-inbox connect`.")
    checked = health.refresh(admin, connection)
    if checked.trouble == health.PAUSED:
        raise InboxError(
            f"{health.PAUSED} The reconciler resumes it once the receiver works, or you can in Sursa."
        )
    if checked.trouble:
        raise InboxError(checked.trouble)
    endpoint = admin.endpoint(connection.endpoint_id)  # raises in an outage, which `refresh` does not
    if (
        ".execute-api." in endpoint.url
        and endpoint.url != stack.outputs.get("ApiUrl", stack.outputs["WebhookUrl"])
        and not stack.local_aws
    ):
        raise InboxError(
            f"It points to {endpoint.url}, which is not this stack. Run `sursa-inbox connect --url "
            f"{stack.outputs['WebhookUrl']}`."
        )
    return f"{endpoint.id} is active, with the stored address and scope"


def _scope(stack: Stack, connection: Connection) -> str:
    written = stack.config.scope() if stack.config else None
    if stack.config and written and (differences := connection.scope.differences(written)):
        raise InboxError(
            f"{stack.config.name} has {'; '.join(differences)}. Change it back, or run `sursa-inbox connect`."
        )
    return "; ".join(f"{name}: {value}" for name, value in connection.scope.in_words().items())


def _recovery(stack: Stack, connection: Connection) -> str:
    if (progress := stack.inbox.setup.progress.read()) is None:
        raise InboxError(NOT_CONNECTED)
    age = clock.now() - progress.checkpoint
    if progress.problem:
        raise InboxError(f"The last run failed: {progress.problem} Then run `sursa-inbox reconcile`.")
    if age > STALE_CHECKPOINT:
        kind = InboxError if connection.admin_key_in_aws else Warn
        raise kind(f"The checkpoint is {span(age)} old. Run `sursa-inbox reconcile`.")
    if losses := wiring.ledger(stack.inbox).possible_losses(progress):
        raise Warn("\n".join(blind_spans.in_words(blind_spans.view(each, stack.flags)) for each in losses))
    return f"the checkpoint is {span(age)} old"
