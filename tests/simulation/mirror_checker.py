"""Judges the mirror: each of its calls, and the copy that they leave."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import takewhile

from tests.simulation.checker import require
from tests.simulation.journal import NEVER, at, during

LONGEST_WAIT_FOR_THE_FEED = timedelta(days=1)


@dataclass
class MirrorReport:
    """How the mirror and Sursa's list are set up, and what `status` and `lanes` tell the operator."""

    fields: tuple[str, ...] | None
    listed_fields: frozenset[str] | None
    listable: bool
    events_have_data: bool
    parked: set[str]
    problem: object
    may_lack: object
    key_may_lack: object
    endpoint_trouble: str | None


def only(names, fields):
    if names is None or fields is None:
        return fields
    return {name: value for name, value in fields.items() if name in {"id", *names}}


def brief(fields):
    return fields and {name: value for name, value in fields.items() if name != "text"}


class CardHistory:
    """One card, as Sursa had it and as the mirror was given it in these calls."""

    def __init__(self, journal, report, name, calls):
        self.journal, self.report, self.name = journal, report, name
        self.states = journal.cards[name]
        self.held = calls[-1].fields if calls else None
        self.got = next((call for call in reversed(calls) if call.fields and call.succeeded), None)
        self.ever_held = any(call.fields for call in calls)

    def states_like(self, call):
        """Those that the read for this call may have found."""
        states = during(self.states, call.invoked, call.tick)
        return [state for state in states if only(self.report.fields, state.fields) == call.fields]

    @property
    def got_at(self):
        """The earliest tick at which the mirror's last state can have been read."""
        return max(self.got.invoked, self.states_like(self.got)[0].tick) if self.got else 0

    def moments(self, start, end=NEVER):
        """The card, the endpoint's scope and the key, as they stood together at any time between."""
        histories = self.states, self.journal.scopes, self.journal.keys
        ticks = {max(start, each.tick) for history in histories for each in during(history, start, end)}
        return [tuple(at(history, tick) for history in histories) for tick in sorted(ticks)]

    def was_out_of_scope(self, start, end):
        return any(not scope.sees(state) for state, scope, _ in self.moments(start, end))

    # What the copy may be

    def right_copies(self):
        """Sursa's state, and any earlier one from which neither an event nor the list tells it apart."""
        scope, key, report = self.journal.scopes[-1], self.journal.keys[-1], self.report

        def listed(state):
            return only(report.listed_fields, state.fields) if key.sees(state) else None

        states = self.states[-1:]
        if report.listable and listed(states[0]):
            last_event = max(state.tick if state.event else 0 for state in self.states)
            states = [
                state for state in during(self.states, last_event) if listed(state) == listed(states[0])
            ]
        return [only(report.fields, state.fields) if scope.sees(state) else None for state in states]

    def why_it_may_differ(self):
        """Only what `status` tells the operator counts, and only if the journal bears it out."""
        journal, report, state = self.journal, self.report, self.states[-1]
        key, scope = journal.keys[-1], journal.scopes[-1]
        if report.problem and is_stale(journal, key, NEVER):
            return "status names a stale key"
        if self.held is not None:
            return None
        if scope.sees(state) and not key.sees(state) and (report.endpoint_trouble or report.key_may_lack):
            return "status names a scope that the key lacks"
        if self.comes_without_consent():
            return None
        if not report.listable and (report.problem or report.may_lack):
            return "status names a list that fails"
        return "status asks for a sync" if report.may_lack and not surely_has_consent(journal) else None

    def comes_without_consent(self):
        """An event brings it, or it has been away by its collection or its tags alone."""
        state = self.states[-1]
        if state.event and state.event.meant and not self.was_out_of_scope(state.tick, NEVER):
            return True
        moments = self.moments(self.got_at)
        unchanged = len({(scope.audience, key) for _, scope, key in moments}) == 1
        return (
            self.got
            and unchanged
            and all(key.sees(state) and key.audience == scope.audience for state, scope, key in moments)
        )

    # Why its lane may be parked

    def why_no_evidence_exists(self):
        journal, since = self.journal, self.got_at
        keys = during(journal.keys, since)
        ends = [key.tick for key in keys[1:]] + [NEVER]
        if any(is_stale(journal, key, end) for key, end in zip(keys, ends, strict=True)) or any(
            scope.sees(state) and not key.sees(state) for state, scope, key in self.moments(since)
        ):
            return "parked for a stale key"
        if self.is_outside_by_tags_that_cannot_be_read():
            return "parked for tags that the key cannot read"
        if self.vanished_unexplained():
            return "parked for a card that vanished"
        if self.moved_unseen_to_a_lost_collection():
            return "parked for a move that no event shows"
        if self.was_out_of_scope(since, NEVER) and journal.feed_unread(since, LONGEST_WAIT_FOR_THE_FEED):
            return "parked for want of the feed"
        return None

    def moved_unseen_to_a_lost_collection(self):
        """Events without data do not say where it went, and the key can no longer look there."""
        states, kept = during(self.states, self.got_at), self.journal.keys[-1].collections
        places = [state.place.collection for state in states if state.fields]
        is_lost = states[-1].fields and kept and places[-1] not in kept
        if self.report.events_have_data or not is_lost or not any(each in kept for each in places):
            return False
        return not self.is_explained()

    def is_outside_by_tags_that_cannot_be_read(self):
        """Only a read shows a card's present tags, and the key lacks its collection though the endpoint has it."""
        state, scope, key = self.states[-1], self.journal.scopes[-1], self.journal.keys[-1]
        return replace(scope, tags=()).sees(state) and not key.sees(state) and not self.is_explained()

    def is_explained(self):
        """An explanation counts only if no event was sent after it."""
        since_sent = takewhile(lambda state: not was_sent(state), reversed(during(self.states, self.got_at)))
        return any(self.explains_absence(state) for state in since_sent if state.event)

    def vanished_unexplained(self):
        key, states = self.journal.keys[-1], during(self.states, self.got_at)
        if not self.report.listable:  # nothing shows that it has come back
            while states and key.sees(states[-1]) and not states[-1].event:
                states.pop()
        # An event that was sent shows that the card was in sight then, whatever a later key would see.
        unseen = list(takewhile(lambda state: not (key.sees(state) or was_sent(state)), reversed(states)))
        if self.got and len(unseen) == len(states) == 1:  # the card is as it was, so the scope explains it
            return False
        return unseen and not any(self.explains_absence(state) for state in unseen if state.event)

    def explains_absence(self, state):
        """Its event is a removal, or Sursa chose not to send it."""
        event, journal = state.event, self.journal
        if event.type == "card.deleted":
            return True
        if not event.in_masks or event.in_scope:
            return False
        # Then it does not matter on which side of a look it came.
        is_plain = self.report.events_have_data and all(each.excludes(state) for each in journal.scopes)
        return journal.quiet_looks_around(event.emitted) if is_plain else journal.looks_around(event)

    # Why it may be added

    def may_be_added(self, tick):
        if any(state.event and state.event.allowed for state in during(self.states, 0, tick)):
            return True
        return any(
            key.sees(state)
            for sync in self.journal.full_syncs
            if sync.began < tick
            for state, _, _ in self.moments(sync.began, min(tick, consent_ends(self.journal, sync)))
            for key in during(self.journal.keys, sync.began, tick)
        )


def was_sent(state):
    return bool(state.fields and state.event and state.event.meant and state.event.type != "card.deleted")


def is_stale(journal, key, until):
    """Whether the endpoint has had another role or data profile while this key was stored."""
    return any(scope.audience != key.audience for scope in during(journal.scopes, key.tick, until))


def terms(journal, start, end):
    """What consent is given for: each key, role and data profile between these ticks."""
    scopes, keys = during(journal.scopes, start, end), during(journal.keys, start, end)
    return {(scope.audience, key) for scope in scopes for key in keys}


def last_look_before(journal, span):
    return max(look.began for look in journal.looks if look.ended < span.began)


def surely_has_consent(journal):
    return any(
        sync.succeeded and len(terms(journal, last_look_before(journal, sync), NEVER)) == 1
        for sync in journal.full_syncs
    )


def consent_ends(journal, sync):
    """At the latest with the first look that must have seen other terms."""
    given = terms(journal, last_look_before(journal, sync), sync.ended)
    later = (look for look in journal.looks if look.began > sync.ended)
    return next(
        (look.ended for look in later if given.isdisjoint(terms(journal, look.began, look.ended))), NEVER
    )


def check_calls(journal, report, mishaps):
    earlier, repeats = defaultdict(list), defaultdict(int)
    for call in journal.mirror_calls:
        calls, named = earlier[call.card], f"the call for {call.card} at tick {call.tick}"
        card = CardHistory(journal, report, call.card, calls)
        if call.fields is None:
            gone = card.was_out_of_scope(card.got_at, call.tick)
            require(gone, "P9", "{} says None, though it was in scope since the mirror got it", named)
        else:
            require(card.states_like(call), "P9", "{} has {}, unlike Sursa", named, brief(call.fields))
            added = card.ever_held or card.may_be_added(call.tick)
            require(added, "P7", "{} adds it with neither an event nor consent", named)
            if (
                report.fields
                and card.held == call.fields
                and not _interrupted(card, calls[-1], call, mishaps)
            ):
                repeats[call.card] += 1
                syncs = sum(sync.began < call.tick for sync in journal.full_syncs)
                require(repeats[call.card] <= syncs, "P3", "{} changes none of the mirror's fields", named)
        calls.append(call)


def _interrupted(card, previous, call, mishaps):
    """Whether the last call failed, or a later one may have ended before it reached the handler."""
    failures = [*mishaps, *(tick for name, tick in card.journal.failed_reads if name == card.name)]
    return (
        not previous.succeeded
        or any(previous.invoked < tick < call.tick for tick in failures)
        or card.was_out_of_scope(previous.invoked, call.tick)
    )


def _history(journal, report, name):
    return CardHistory(journal, report, name, [call for call in journal.mirror_calls if call.card == name])


def check_copy(journal, report):
    """After a quiet day. Returns the excuses that it has accepted."""
    excuses = []
    for name in list(journal.cards):
        card = _history(journal, report, name)
        if name in report.parked:
            excuses.append(card.why_no_evidence_exists())
            require(excuses[-1], "P9", "the mirror is parked on {}, though it could decide", name)
        elif card.held not in (right := card.right_copies()):
            excuses.append(card.why_it_may_differ())
            held, wanted = brief(card.held), brief(right[-1])
            require(excuses[-1], "P9", "the mirror has {} as {}, and Sursa as {}", name, held, wanted)
    return excuses


def check_busy_card(journal, name, title, report):
    """Events that keep coming put off no decision. The card got this title well over an hour ago."""
    card = _history(journal, report, name)
    if journal.scopes[-1].sees(card.states[-1]):
        decided = card.held and card.held["title"] == title
    else:
        decided = card.held is None
    named = report.problem and is_stale(journal, journal.keys[-1], NEVER)
    require(decided or named or name in report.parked, "P9", "the mirror is still undecided on {}", name)
