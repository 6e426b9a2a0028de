"""Finding the stack that a command acts on."""

import json
import os
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any
from urllib.request import getproxies_environment

import urllib3
from packaging.version import Version

from sursa_inbox import wiring
from sursa_inbox.aws.clients import AWS_ERRORS, Clients, is_access_denied
from sursa_inbox.aws.stacks import describe_stack
from sursa_inbox.consumers.calls import Catalog
from sursa_inbox.endpoint.access import Access
from sursa_inbox.errors import InboxError
from sursa_inbox.inbox import Inbox, Resources
from sursa_inbox.model.consumers.deployment import Deployment
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox_tools.payloads import from_payload
from sursa_inbox_tools.samconfig import SamConfig

FAKE_AWS = {
    "AWS_ACCESS_KEY_ID": "local",
    "AWS_SECRET_ACCESS_KEY": "local",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}

VERSION_WITHOUT_OUTPUT = "0.1.0"  # the only release that has no InboxVersion output
STATEFUL_SERVICES = ("dynamodb", "s3", "sqs", "secretsmanager", "stepfunctions")
READ_PREFIXES = ("Get", "BatchGet", "Query", "Describe", "List", "Head")
THROTTLED = "TooManyRequestsException"
# How the codes begin with which Lambda refuses to invoke a function because of its state, network or key.
CANNOT_START = (
    *("ResourceConflict", "ResourceNotReady", "ServiceException", "InvalidRuntime", "InvalidZipFile"),
    *("EC2", "ENI", "Subnet", "InvalidSubnet", "InvalidSecurityGroup", "KMS"),
)
DEV_TIMEOUT = 5  # seconds


class MayNotInvoke(InboxError):
    """As with ViewerPolicy: whoever may invoke a function can make it change things."""


class NoProcessor(InboxError):
    """It is throttled, cannot start, or has failed."""


class NoSuchConsumer(InboxError):
    pass


class NoDev(InboxError):
    """`sursa-inbox dev` has stopped, or hangs."""


class RecordedCatalog(Catalog):
    """From the table, which knows of no import error."""


@dataclass
class Stack:
    name: str
    outputs: dict[str, str]
    clients: Clients
    status: str = "local"
    config: SamConfig | None = None  # None under `dev`
    local_aws: str | None = None  # the stand-in's address, under `dev`
    simulated: bool = False  # whether it talks to the simulated Sursa
    flags: str = ""  # what a suggested command needs in order to reach this stack

    @cached_property
    def inbox(self) -> Inbox:
        names = (
            "Table",
            "Queue",
            "Bucket",
            "SigningSecret",
            "RetentionDays",
            "AdminKey",
            "ReaderKey",
            "SursaApiUrl",
        )
        values = [self.outputs[name] for name in names]
        values.append(self.outputs.get("WakeQueue", ""))  # an older stack has none, and is only read
        return Inbox(Resources(self.name, *values), self.clients)

    @cached_property
    def access(self) -> Access:
        """With the operator's own admin key, but never their reader key, which decides what gets in."""
        return wiring.access(self.inbox, self.own_key("ADMIN"))

    def version_mismatch(self) -> str | None:
        """What to upgrade, if the stack and this command may differ in stored format. Patch releases do not."""
        deployed, own = self.outputs.get("InboxVersion", VERSION_WITHOUT_OUTPUT), version("sursa-inbox")
        deployed_series, own_series = Version(deployed).release[:2], Version(own).release[:2]
        if deployed_series == own_series:
            return None
        if deployed_series > own_series:
            fix = f"Upgrade this command: install sursa-inbox {deployed}."
        else:
            fix = (
                "Upgrade the stack: run `sursa-inbox init . --upgrade`, `sam build` and `sam deploy` in its "
                f"project. Until then, make changes with sursa-inbox {deployed}."
            )
        return f"{self.name} runs sursa-inbox {deployed}, so this command ({own}) cannot change it. {fix}"

    def check_version(self) -> None:
        """Call this before planning a change."""
        if mismatch := self.version_mismatch():
            raise InboxError(mismatch)

    def dns_advice(self, url: str) -> str:
        """What may be wrong, if this address is on the stack's own domain."""
        if url != self.outputs["WebhookUrl"] or "DomainTarget" not in self.outputs:
            return ""
        host = urllib3.util.parse_url(url).host
        return (
            f"Point {host} to {self.outputs['DomainTarget']} in your DNS, with a certificate that names it."
        )

    def caller(self) -> str:
        """Who AWS says the operator is. Asking needs no permission."""
        return "local" if self.local_aws else str(self.clients["sts"].get_caller_identity()["Arn"])

    def own_key(self, role: str) -> str:
        return "" if self.simulated else os.environ.get(f"SURSA_{role}_KEY", "").strip()

    @cached_property
    def catalog(self) -> Catalog:
        """The consumers that are deployed. For a viewer, those that the processor last recorded."""
        try:
            return from_payload(Catalog, self.invoke("Processor", {"describe": True}))
        except MayNotInvoke:
            recorded = self.recorded()
            return RecordedCatalog(recorded.specs, loading=recorded.unknown, modules=recorded.modules)
        except InboxError as error:
            raise NoProcessor(
                f"The processor is needed to say which consumers are deployed, and does not answer: {error}"
            ) from None

    def recorded(self) -> Deployment:
        """As of the processor's last run. No handler runs for a consumer that is not in it."""
        return self.inbox.deployments.read() or Deployment()

    @property
    def is_viewer(self) -> bool:
        """Whether AWS refuses to let this identity invoke the stack's functions."""
        with suppress(InboxError, *AWS_ERRORS):  # a broken processor is not a refusal
            return isinstance(self.catalog, RecordedCatalog)
        return False

    def check_dev(self) -> None:
        """Fail at once if `dev` has stopped. boto3 would retry first, and its error would blame AWS."""
        try:
            if self.local_aws:
                urllib3.request("HEAD", self.local_aws, timeout=DEV_TIMEOUT, retries=False)
        except urllib3.exceptions.HTTPError:
            raise NoDev("It has stopped, or hangs. Look at the terminal in which you started it.") from None

    def consumer(self, name: str) -> Spec:
        """By its name, or its former one. As last recorded, if the processor or its module does not load."""
        try:
            catalog = self.catalog
        except (NoProcessor, *AWS_ERRORS):
            if spec := _named(name, self.recorded().specs.values()):
                return spec
            raise
        if spec := _named(name, catalog.specs.values()):
            return spec
        specs = (self.recorded().specs if catalog.broken else {}) | catalog.specs
        if spec := _named(name, specs.values()):
            return spec
        labels = ", ".join(spec.label for spec in specs.values())
        broken = f" {', '.join(catalog.broken)} does not import." if catalog.broken else ""
        raise NoSuchConsumer(f"There is no consumer {name!r}. The stack has: {labels or 'none'}.{broken}")

    def recorded_consumer(self, name: str) -> Spec:
        """For a repair, which must not wait for the processor. That is asked only about a new name."""
        return _named(name, self.recorded().specs.values()) or self.consumer(name)

    def invoke(self, function: str, payload: Any) -> Any:
        try:
            reply = self.clients["lambda"].invoke(
                FunctionName=self.outputs.get(function, function), Payload=json.dumps(payload)
            )
        except AWS_ERRORS as error:
            if is_access_denied(error):
                raise MayNotInvoke(
                    f"Your AWS role may not invoke the {function.lower()}. That takes the stack's OperatorPolicy."
                ) from None
            code = (getattr(error, "response", None) or {}).get("Error", {}).get("Code", "")
            if code == THROTTLED:
                raise InboxError(
                    f"Lambda is throttling the {function.lower()}. Try again, or check its reserved concurrency "
                    "and the account's limit."
                ) from None
            if code.startswith(CANNOT_START):
                raise InboxError(
                    f"Lambda cannot start the {function.lower()} ({code}). Check its state in Lambda's console."
                ) from None
            raise
        result = json.load(reply["Payload"])
        if "FunctionError" in reply:
            raise InboxError(result.get("errorMessage", f"The {function.lower()} failed."))
        return result


def _named(name: str, specs: Iterable[Spec]) -> Spec | None:
    typed = name.strip().lower()
    return next((spec for spec in specs if typed in (spec.label.lower(), spec.name.lower())), None)


def loopback_without_proxy() -> dict[str, str]:
    """The variables that exempt `dev`'s servers from a proxy, beside the hosts that the user has exempted."""
    own = getproxies_environment().get("no", "")
    return dict.fromkeys(("no_proxy", "NO_PROXY"), own if own == "*" else f"127.0.0.1,{own}".rstrip(","))


def local_stack(port: int) -> Stack:
    try:
        found = urllib3.request(
            "GET", f"http://127.0.0.1:{port}/stack", timeout=DEV_TIMEOUT, retries=False
        ).json()
        name, outputs, url = found["stack"], found["outputs"], found["aws"]
    except (urllib3.exceptions.HTTPError, ValueError, KeyError, TypeError):
        raise NoDev(
            f"No `sursa-inbox dev` answers on port {port}. Start one, or name its port with --local."
        ) from None
    for variable in ("AWS_PROFILE", "AWS_DEFAULT_PROFILE"):
        os.environ.pop(variable, None)
    os.environ.update(FAKE_AWS | loopback_without_proxy())
    clients = Clients(endpoint_url=url)
    return _guard_writes(
        Stack(name, outputs, clients, local_aws=url, simulated=found["simulated"], flags=f" --local {port}")
    )


def deployed_stack(environment: str, name: str | None, profile: str | None, region: str | None) -> Stack:
    given = {
        "config-env": environment != "default" and environment,
        "stack-name": name,
        "profile": profile,
        "region": region,
    }
    flags = "".join(f" --{flag} {shlex.quote(value)}" for flag, value in given.items() if value)
    config = SamConfig(environment)
    if not (name := name or config.setting("stack_name")):
        raise InboxError(
            "Which stack? Run this in the folder with samconfig.toml or .yaml, or give --stack-name NAME, or "
            "--local PORT for a running `dev`."
        )
    profile = profile or config.setting("profile")
    clients = Clients(profile_name=profile, region_name=region or config.setting("region"))
    if not clients.session.region_name:
        # SAM does not read AWS_REGION, so it must not outrank anything that SAM does read.
        clients = Clients(profile_name=profile, region_name=os.environ.get("AWS_REGION"))
    if not (region := clients.session.region_name):
        raise InboxError("Which region? Give --region, or use --local PORT for a running `dev`.")
    if (found := describe_stack(clients, name)) is None:
        raise InboxError(
            f"There is no stack {name} in {region}. Run `sam deploy`, or check --region and --profile."
        )
    status, outputs = found
    if "SursaApiUrl" not in outputs:
        raise InboxError(f"The stack {name} ({status}) lacks the outputs of sursa-inbox. Run `sam deploy`.")
    return _guard_writes(Stack(name, outputs, clients, status, config, flags=flags))


def _guard_writes(stack: Stack) -> Stack:
    """Whichever operation runs, nothing is written to a stack that may not be able to read it."""

    def before_call(model: Any, **_: Any) -> None:
        if model.service_model.service_name in STATEFUL_SERVICES and not model.name.startswith(READ_PREFIXES):
            stack.check_version()

    if stack.version_mismatch():
        stack.clients.session.events.register("before-parameter-build", before_call)
    return stack
