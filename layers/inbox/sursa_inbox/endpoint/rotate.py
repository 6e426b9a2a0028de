"""The two steps of a rotation, with the overlap between them. Either may be repeated, or cut short."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from uuid import uuid4

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.endpoint.access import NO_ADMIN_KEY, NOT_CONNECTED, Access
from sursa_inbox.errors import Busy, SecretError, SursaRefused
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.rotation import Attempt, Retirement, Rotated, Rotation, fingerprint, without_retired
from sursa_inbox.model.signatures import TOLERANCE_SECONDS, read_secrets
from sursa_inbox.telemetry import logger

DEFAULT_OVERLAP_HOURS = 24

Save = Callable[[Callable[[Rotation], Rotation]], Rotation]


def rotate(access: Access, execution: str, overlap_hours: int, every: timedelta | None = None) -> Retirement:
    """Rotate at Sursa and store "new old". With `every`, this is the schedule, which asks daily if it is time."""
    inbox = access.inbox
    connection, admin = inbox.setup.connection.read(), access.admin()
    if not (connection and connection.live and connection.endpoint_id and admin):
        reason = NO_ADMIN_KEY if connection and connection.live and connection.endpoint_id else NOT_CONNECTED
        if every is None:
            raise SecretError(reason)
        logger.info("rotation_off", reason=reason)
        return (inbox.setup.rotation.read() or Rotation()).overdue(clock.now())

    with _locked(inbox) as save:
        state = save(lambda found: found)
        if state.last and state.last.execution == execution:
            return state.last.retirement
        if every is not None:
            if not state.is_due(every, connection.connected_at, clock.now()):
                return state.overdue(clock.now())
            overlap_hours = state.attempt.overlap_hours if state.attempt else overlap_hours
        if state.after_a_leak:
            overlap_hours = 0
        stored = _stored(inbox)
        newest = fingerprint(stored[0]) if stored else None

        def ask(attempt: Attempt) -> str:
            save(lambda found: replace(found, attempt=attempt))
            try:
                return admin.rotate(connection.endpoint_id, overlap_hours, attempt.key)
            except SursaRefused as refusal:
                if refusal.status in (
                    401,
                    403,
                    404,
                ):  # then an earlier try of this call changed nothing either
                    save(lambda found: replace(found, attempt=state.attempt))
                raise

        secret = None
        if state.attempt and state.attempt.serves(execution, overlap_hours):
            secret = ask(state.attempt)
            if newest not in (state.attempt.newest_before, fingerprint(secret)):
                secret = None  # someone has pasted a newer secret since, so the repeated reply is out of date
        secret = secret or ask(Attempt(execution, uuid4().hex, overlap_hours, newest))

        older = [each for each in stored if each != secret] if overlap_hours else []
        save(lambda found: found)  # the lock may have run out during the call
        inbox.signing_secret.write(" ".join([secret, *older]))
        wait = overlap_hours * 3600 + TOLERANCE_SECONDS if older else 0
        done = Rotated(execution, clock.now(), Retirement(tuple(map(fingerprint, older)), wait))
        save(lambda found: replace(found, attempt=None, last=done))
    logger.info("secret_rotated", overlap_hours=overlap_hours)
    return done.retirement


def retire(inbox: Inbox, retirement: Retirement) -> None:
    """Remove only the secrets that this rotation replaced: another may have stored newer ones since."""
    if not retirement.fingerprints:
        return
    with _locked(inbox):
        stored = _stored(inbox)
        if (kept := without_retired(stored, retirement)) != stored:
            inbox.signing_secret.write(" ".join(kept))
            logger.info("secret_retired")


def _stored(inbox: Inbox) -> list[str]:
    """The secrets that are whole. A rotation is also the way to mend a value that is not."""
    whole: list[str] = []
    for word in inbox.signing_secret.read().split():
        with suppress(SecretError):
            whole.append(read_secrets(word)[0].text)
    return whole


@contextmanager
def _locked(inbox: Inbox) -> Iterator[Save]:
    """Secrets Manager has no conditional write, so a row keeps two steps from overwriting each other."""
    holder, row = uuid4().hex, inbox.setup.rotation

    def save(step: Callable[[Rotation], Rotation]) -> Rotation:
        def as_holder(found: Rotation) -> Rotation:
            if found.lease_owner != holder:
                raise Busy("Another rotation has taken over.")
            return step(found.locked(holder, clock.now()))

        return row.update(as_holder) or Rotation()

    row.change(lambda found: (found or Rotation()).locked(holder, clock.now()))
    try:
        yield save
    finally:
        with suppress(Busy, *AWS_ERRORS):  # or it runs out by itself
            save(lambda found: replace(found, lease_owner=None, lease_ends=None))
