"""The two steps of a rotation, with the overlap between them. Either may be repeated, or cut short."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from uuid import uuid4

from sursa_inbox import clock
from sursa_inbox.aws.secrets import Secret
from sursa_inbox.endpoint.access import NO_ADMIN_KEY, NOT_CONNECTED, Access
from sursa_inbox.errors import Busy, SecretError, SursaRefused
from sursa_inbox.model.endpoint.connection import Connection
from sursa_inbox.model.endpoint.rotation import (
    Attempt,
    Retirement,
    Rotated,
    Rotation,
    fingerprint,
    without_retired,
)
from sursa_inbox.model.endpoint.signatures import TOLERANCE_SECONDS, read_secrets
from sursa_inbox.storage.leases import Lease
from sursa_inbox.storage.setup import Setup
from sursa_inbox.telemetry import logger

DEFAULT_OVERLAP_HOURS = 24
MOST_REPLACED = 50  # remembered, besides the endpoint's first secret

LEASE = timedelta(seconds=90)  # longer than the rotator may run
NOTHING_HAPPENED = (401, 403, 404)  # after these refusals, an earlier try of the call changed nothing either


def fence_rotations(setup: Setup, *, endpoint_ends: bool) -> None:
    """Keep any rotation that has begun from storing its secret later. Call it before storing another.

    A step that holds the lease is left to finish, and one that has outlasted it loses it.
    """

    def step(found: Rotation) -> Rotation:
        if found.is_leased(clock.now()):
            raise Busy("A rotation is changing the secret. Try again in a minute or two.")
        return replace(found.released(), attempt=None if endpoint_ends else found.attempt)

    setup.rotation.update(step)


@dataclass(frozen=True)
class Rotator:
    setup: Setup
    signing_secret: Secret
    access: Access

    def rotate(self, execution: str, overlap_hours: int, every: timedelta | None = None) -> Retirement:
        """Rotate at Sursa and store "new old". With `every`, this is the schedule's daily check."""
        connection, admin = self.setup.connection.read(), self.access.admin()
        if not (connection and connection.live and connection.endpoint_id and admin):
            reason = (
                NO_ADMIN_KEY if connection and connection.live and connection.endpoint_id else NOT_CONNECTED
            )
            if every is None:
                raise SecretError(reason)
            logger.info("rotation_off", reason=reason)
            return (self.setup.rotation.read() or Rotation()).overdue(clock.now())

        with self._lease() as lease:
            state = lease.value
            connection = self.setup.connection.read()  # it may have changed before the lease was taken
            if not (connection and connection.live):
                raise SecretError(NOT_CONNECTED)
            if state.last and state.last.execution == execution:
                return state.last.retirement
            if every is not None:
                if not state.is_due(every, connection.connected_at, clock.now()):
                    return state.overdue(clock.now())
                overlap_hours = state.attempt.overlap_hours if state.attempt else overlap_hours
            if state.after_a_leak:
                overlap_hours = 0
            stored = self._stored()
            newest = fingerprint(stored[0]) if stored else None

            def ask(attempt: Attempt) -> str:
                lease.save(lambda found: replace(found, attempt=attempt))
                try:
                    with self.setup.expected_events.own_call():
                        return admin.rotate(connection.endpoint_id, overlap_hours, attempt.key)
                except SursaRefused as refusal:
                    if refusal.status in NOTHING_HAPPENED:
                        lease.save(lambda found: replace(found, attempt=state.attempt))
                    raise

            secret = None
            if state.attempt and state.attempt.serves(execution, overlap_hours):
                secret = ask(state.attempt)
                if newest not in (state.attempt.newest_before, fingerprint(secret)):
                    secret = None  # someone has pasted a newer secret since, so the repeated reply is stale
            secret = secret or ask(Attempt(execution, uuid4().hex, overlap_hours, newest))

            older = [each for each in stored if each != secret] if overlap_hours else []
            self._note_replaced([each for each in stored if each != secret])
            lease.renew()  # it may have run out during the call
            self.signing_secret.write(" ".join([secret, *older]))
            wait = overlap_hours * 3600 + TOLERANCE_SECONDS if older else 0
            done = Rotated(execution, clock.now(), Retirement(tuple(map(fingerprint, older)), wait))
            lease.save(lambda found: replace(found, attempt=None, last=done))
        logger.info("secret_rotated", overlap_hours=overlap_hours)
        return done.retirement

    def retire(self, retirement: Retirement) -> None:
        """Remove only the secrets that this rotation replaced: another may have stored newer ones since."""
        if not retirement.fingerprints:
            return
        with self._lease() as lease:
            if not ((connection := self.setup.connection.read()) and connection.live):
                return  # `connect` stores a secret in place of all others
            stored = self._stored()
            if (kept := without_retired(stored, retirement)) != stored:
                lease.renew()
                self.signing_secret.write(" ".join(kept))
                logger.info("secret_retired")

    def _note_replaced(self, secrets: list[str]) -> None:
        """One of them may still be in someone's environment, and `connect --adopt` must not bring it back."""

        def step(found: Connection) -> Connection:
            known = tuple(dict.fromkeys((*found.replaced_secrets, *map(fingerprint, secrets))))
            return replace(found, replaced_secrets=known[:1] + known[1:][-MOST_REPLACED:])

        self.setup.connection.update(step)

    def _stored(self) -> list[str]:
        """The well-formed secrets. A rotation is also the way to fix a malformed value."""
        well_formed: list[str] = []
        for word in self.signing_secret.read().split():
            with suppress(SecretError):
                well_formed.append(read_secrets(word)[0].text)
        return well_formed

    def _lease(self) -> Lease[Rotation]:
        """Secrets Manager has no conditional write, so a row keeps two steps from overwriting each other."""
        busy = "Another rotation is changing the secret. Try again in a minute or two."
        return Lease(self.setup.rotation, LEASE, busy, Rotation())
