"""The steps of `connect`. Only the missing ones are planned, so a second run finishes a first one."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from secrets import token_hex

from sursa_inbox import clock, wiring
from sursa_inbox.aws.secrets import BETWEEN_READS, BLANK, MAX_AGE, Secret
from sursa_inbox.endpoint.access import Access
from sursa_inbox.endpoint.health import probe
from sursa_inbox.endpoint.rotate import fence_rotations
from sursa_inbox.errors import InboxError, SecretError, SursaRefused
from sursa_inbox.model.endpoint.connection import Connection, Endpoint
from sursa_inbox.model.endpoint.rotation import Rotation, fingerprint
from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox.model.endpoint.signatures import read_secrets
from sursa_inbox.model.recovery.coverage import BlindReason
from sursa_inbox.model.recovery.window import Progress
from sursa_inbox_tools.operations import organization, registration
from sursa_inbox_tools.operations.move import Mover
from sursa_inbox_tools.stack_lookup import Stack

TEST_TRIES = 3
NEEDS_ADMIN_KEY = (
    "Registering needs a Sursa key with the admin role and webhooks:manage: set SURSA_ADMIN_KEY. Or make the "
    "endpoint in Sursa's admin interface, and run `sursa-inbox connect --adopt ID`."
)


@dataclass(frozen=True)
class ConnectOptions:
    """What the person asked for. None leaves a setting as it is."""

    scope: Scope | None
    url: str | None
    paths: dict[str, str]
    store_admin_key: bool | None
    adopt: str | None
    secret: str = field(repr=False)
    replace_endpoint: bool = False
    alarm_email: str | None = None


@dataclass(frozen=True)
class Step:
    description: str
    run: Callable[[], object]


class Connector:
    def __init__(self, stack: Stack, access: Access, options: ConnectOptions) -> None:
        self._stack, self._inbox, self._access, self._options = stack, stack.inbox, access, options
        self._admin = access.admin()
        self._stored = self._inbox.setup.connection.read()
        self._key_org = organization.of_key(self._admin) if self._admin else None  # fails on a bad key
        self._stack_org = organization.of_stack(self._inbox, self._stored)
        organization.check_not_another(self._stack_org, self._key_org)
        if access.own_reader_key:
            access.check_reader_key()
        self._endpoint_id = options.adopt or (
            self._stored.endpoint_id if self._stored and self._stored.live else ""
        )
        self._endpoint = self._read_endpoint()
        self._move_to = self._new_address()
        self.connection = self._wanted()
        if self._stored:
            organization.check_replacement(
                self._stored,
                self._endpoint_id,
                access,
                self._stack_org,
                self._key_org,
                asked=options.replace_endpoint,
            )

    def plan(self) -> list[Step]:
        wanted, stored, config = self.connection, self._stored, self._stack.config
        steps = []
        if self._inbox.setup.progress.read() is None:
            first = Progress(clock.now(), clock.now())
            step = self._inbox.setup.progress.change
            steps.append(
                Step("Set the feed's first checkpoint to now", lambda: step(lambda found: found or first))
            )
        admin_key = self._access.admin_key() if wanted.admin_key_in_aws else ""
        steps += self._key_step(self._inbox.admin_key, "admin", admin_key)
        reader_key = self._access.reader_key()
        replaces_key = stored and self._inbox.reader_key.read().strip() not in ("", reader_key) and reader_key
        if not replaces_key:
            steps += self._key_step(self._inbox.reader_key, "reader", reader_key)
        adopts = self._options.adopt and self._secret_is_new()
        if not wanted.endpoint_id:
            self._check_address_is_free(wanted.url)
            steps.append(Step(f"Register {wanted.url} at Sursa, and store its secret", self._register))
        elif adopts:
            self.connection = replace(wanted, tested=False)
            steps.append(
                Step(
                    f"Adopt {wanted.endpoint_id}, store its secret in place of any other, and test it (up to 40 s)",
                    self._adopt,
                )
            )
        elif wanted != stored:
            steps.append(Step("Store the endpoint's settings in AWS", self._change_settings))
        if replaces_key:  # only now, since it is made for the settings that the steps above store
            steps.append(Step("Store the reader key in Secrets Manager", self._replace_reader_key))
        elif self._key_is_given_again_for_more():
            steps.append(
                Step("Note that the same reader key sees the added collections", self._note_key_fits)
            )
        if config and config.path and config.scope() != wanted.scope:
            steps.append(
                Step(f"Write the scope to {config.path.name}", lambda: config.save_scope(wanted.scope))
            )
        if (
            stored
            and stored.move
            and self._move_to == stored.url
            and stored.endpoint_id == stored.move.old_endpoint_id
        ):
            steps.append(Step(f"Call off the move to {stored.move.url}", self._move))
        elif self._move_to:
            self._check_address_is_free(self._move_to)
            description = (
                f"Register {self._move_to}, recover what the old endpoint is owed, and remove that one"
            )
            steps.append(Step(description, self._move))
        if self._move_to or not (self.connection.tested or adopts):
            description = (
                "Have Sursa send a test event" if self._admin else "Send the receiver a signed probe"
            )
            steps.append(Step(description, self._test))
        return steps

    def _read_endpoint(self) -> Endpoint | None:
        if not (self._admin and self._endpoint_id):
            return None
        try:
            return self._look(self._endpoint_id)
        except SursaRefused as refusal:
            if not refusal.not_found:
                raise
            if self._options.adopt:
                raise InboxError(f"Sursa has no endpoint {self._options.adopt}. Copy its id again.") from None
            self._endpoint_id = ""  # someone has deleted it
            return None

    def _look(self, endpoint_id: str) -> Endpoint:
        assert self._admin is not None
        self._looked_at = clock.now()  # a person may take minutes to confirm the plan
        return self._admin.endpoint(endpoint_id)

    def _url(self) -> str:
        """The stored one, unless that is API Gateway's own and the stack now has a domain."""
        stored, outputs = self._stored, self._stack.outputs
        if url := self._options.url or (stored and stored.move and stored.move.url):
            return url
        has_no_key = self._admin is None  # then it cannot be moved from here
        if (
            stored
            and stored.url
            and not stored.pending
            and (has_no_key or stored.url != outputs.get("ApiUrl"))
        ):
            return stored.url
        return outputs["WebhookUrl"]

    def _new_address(self) -> str | None:
        """The address to move to, if any. An endpoint changed in Sursa's admin interface has moved already."""
        stored, endpoint, url = self._stored, self._endpoint, self._url()
        if not (stored and stored.live and endpoint and endpoint.id == stored.endpoint_id):
            return None
        if stored.move and stored.move.old_endpoint_id != endpoint.id:
            return stored.url  # only the old one's removal is left
        return url if stored.move or endpoint.url == stored.url != url else None

    def _move(self) -> None:
        assert self._admin is not None and self._move_to is not None
        self.connection = Mover(self._stack, self._admin).move(self._move_to)

    def _wanted(self) -> Connection:
        options, stored, endpoint = self._options, self._stored, self._endpoint
        if not (self._endpoint_id or self._admin):
            raise SecretError(NEEDS_ADMIN_KEY)
        is_same = stored and stored.live and stored.endpoint_id and stored.endpoint_id == self._endpoint_id
        same = stored if is_same else None
        scope = options.scope or (same.scope if same else endpoint.scope if endpoint else None)
        if scope is None:
            raise InboxError(
                'The scope has no default. Say what to receive, as in: --events "card.*" --collection support '
                "(or --all-collections)."
            )
        url = same.url if same and self._move_to else self._url()
        keep_key = options.store_admin_key
        if keep_key is None:  # a key that was kept out stays out
            keep_key = stored is None or stored.admin_key_in_aws
        wanted = replace(
            same or Connection(self._endpoint_id, url, scope, clock.now()),
            url=url,
            scope=scope,
            paths=(stored.paths if stored else {}) | options.paths,
            admin_key_in_aws=keep_key and self._admin is not None,
        )
        if endpoint and (drift := wanted.drift(endpoint)):
            raise InboxError(
                f"At Sursa, {endpoint.id} has {'; '.join(drift)}. Give flags that match it, or change it in Sursa's "
                "admin interface, or run `sursa-inbox disconnect` and connect anew."
            )
        changed = same and (
            (same.scope, same.url) != (scope, url)
            or (endpoint and not same.current_scope.sees_the_same_as(scope))
        )
        return replace(wanted, seen=endpoint, trouble=None) if changed else wanted

    def _key_step(self, secret: Secret, role: str, key: str) -> list[Step]:
        if secret.read().strip() == key:
            return []
        removal = f"Stop using the stored {role} key. Secrets Manager keeps earlier values, so revoke it in Sursa too"
        return [
            Step(
                f"Store the {role} key in Secrets Manager" if key else removal,
                lambda: secret.write(key or BLANK),
            )
        ]

    def _replace_reader_key(self) -> None:
        key = self._access.reader_key()
        wiring.mirror_keeper(self._inbox).note_next_key(key)
        self._inbox.reader_key.write(key)

    def _key_is_given_again_for_more(self) -> bool:
        view = self._inbox.mirrors.view.read() if self._access.own_reader_key else None
        return view is not None and view.key_may_lack_part_of(self.connection.scope)

    def _note_key_fits(self) -> None:
        wiring.mirror_keeper(self._inbox).note_key_fits(self._access.reader_key(), self.connection.scope)

    def _secret_is_new(self) -> bool:
        connection = self._stored
        is_adopted = connection and connection.live and connection.endpoint_id == self._options.adopt
        if not self._options.secret:
            if is_adopted:
                return False
            raise SecretError("Adopting needs the endpoint's secret: set SURSA_WEBHOOK_SECRET.")
        pasted = read_secrets(self._options.secret)[0].text
        try:
            stored = [each.text for each in read_secrets(self._inbox.signing_secret.read())]
        except SecretError:
            return True
        if not (connection and is_adopted):
            return pasted != stored[0]
        # During a rotation's overlap an old secret would pass the test, and take the new one's place.
        last = (self._inbox.setup.rotation.read() or Rotation()).last
        replaced = (*connection.replaced_secrets, *(last.retirement.fingerprints if last else ()))
        return pasted not in stored and fingerprint(pasted) not in replaced

    @property
    def _token(self) -> str | None:
        """The token of a registration that was cut short. Its endpoint's description contains it."""
        if (stored := self._stored) is None:
            return None
        return stored.move.token if stored.move else stored.pending

    def _check_address_is_free(self, url: str) -> None:
        assert self._admin is not None
        token = self._token
        for other in registration.listed(self._admin):
            if other.url == url and not (token and token in other.description):
                raise InboxError(
                    f"Sursa's endpoint {other.id} has this address already. Run `sursa-inbox connect --adopt "
                    f"{other.id}`, or delete it in Sursa."
                )

    def _register(self) -> None:
        assert self._admin is not None
        wanted, secret = self.connection, self._inbox.signing_secret
        fence_rotations(self._inbox.setup, endpoint_ends=False)
        # Sursa shows the secret only once, so first check that it can be stored.
        secret.write(secret.read() or BLANK)
        token = self._token or token_hex(8)
        self._note_old_endpoint(BlindReason.REPLACED)
        self._inbox.setup.connection.change(lambda _: replace(self._identified(), pending=token))
        fence_rotations(self._inbox.setup, endpoint_ends=True)
        try:
            endpoint_id, value = registration.register(self._stack, self._admin, wanted, token)
        except SursaRefused:
            self._inbox.setup.connection.change(lambda _: self._stored)
            raise
        secret.write(value)
        for stray in registration.strays(self._admin, token, endpoint_id):
            self._admin.remove(stray)
        self.connection = replace(wanted, endpoint_id=endpoint_id)
        self._save()
        self._endpoint = self._look(endpoint_id)
        self._note_endpoint()
        if drift := wanted.drift(self._endpoint):
            raise registration.made_otherwise(endpoint_id, drift)

    def _adopt(self) -> None:
        """Store the pasted secret and test it. If that ends in any way but success, the old one comes back."""
        secret = self._inbox.signing_secret
        replaces = self._stored is None or self._stored.endpoint_id != self._endpoint_id
        fence_rotations(self._inbox.setup, endpoint_ends=False)
        before = secret.read()
        self._note_old_endpoint(None)
        try:
            self._save()
            fence_rotations(self._inbox.setup, endpoint_ends=replaces)
            secret.write(" ".join(each.text for each in read_secrets(self._options.secret)))
            if before.strip() and self._admin:  # or the test could pass on the old secret, from the cache
                clock.sleep(MAX_AGE.total_seconds())
            self._test()
        except BaseException:
            secret.write(before or BLANK)
            self._inbox.setup.connection.change(lambda _: self._stored)
            raise
        self._note_endpoint()

    def _change_settings(self) -> None:
        self._note_endpoint()
        self._save()

    def _note_old_endpoint(self, ends: BlindReason | None) -> None:
        """Before the stored connection goes, which may be the only record of its scope."""
        if not ((stored := self._stored) and stored.live):
            return
        self._inbox.setup.progress.update(
            lambda found: found.seen_off(stored, ends) if ends else found.watching(stored)
        )

    def _note_endpoint(self) -> None:
        """Record for recovery how the endpoint was seen, if Sursa was asked, and whether receipts are owed."""
        wanted, endpoint, now = self.connection, self._endpoint, clock.now()
        stored = self._stored or wanted
        before = stored if stored.endpoint_id else wanted

        def step(found: Progress) -> Progress:
            found = found.watching(before).attended(stored, wanted, now)
            if endpoint is None:
                return found
            if endpoint.status == "disabled":
                return found.seen_off(before, BlindReason.DISABLED)
            return found.seen_live(before, endpoint, self._looked_at)

        self._inbox.setup.progress.update(step)

    def _test(self) -> None:
        connection = self.connection
        for attempt in range(TEST_TRIES):
            if attempt:
                clock.sleep(BETWEEN_READS.total_seconds())  # until the receiver rereads its secret
            if self._admin:
                with self._inbox.setup.expected_events.own_call():
                    status = self._admin.send_test(connection.endpoint_id)
            else:
                status = probe(self._inbox.signing_secret, connection.url)
            if status == 204:
                self.connection = replace(connection, tested=True)
                return self._save()
        if status == 400:
            raise SecretError(
                "The receiver refused the test event, so that is not this endpoint's secret. Paste the right one "
                "with --adopt, or run `sursa-inbox rotate` for a new one."
            )
        raise InboxError(
            f"The receiver answered {status or 'nothing'} to the test event. Run `sursa-inbox doctor`."
        )

    def _identified(self) -> Connection:
        """The connection with its organization's id. If the feed is empty, only the test event shows that."""
        key, stored = self._access.admin_key(), self._stored
        return replace(
            self.connection,
            org_id=self._stack_org or self._key_org or organization.of_stack(self._inbox, None),
            admin_key_digest=fingerprint(key) if key else stored.admin_key_digest if stored else None,
        )

    def _save(self) -> None:
        self.connection = self._identified()
        self._inbox.setup.connection.change(lambda _: self.connection)
