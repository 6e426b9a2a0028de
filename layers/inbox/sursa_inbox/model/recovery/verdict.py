"""The verdict on an event. Recovery, the audit, receipts, alarms and every command get it here."""

from dataclasses import dataclass
from enum import StrEnum

from sursa_inbox.model.recovery.coverage import BlindReason
from sursa_inbox.model.recovery.missing import Fate

# These come with age. Recovery judged an event that it has withheld while it still knew more.
BLIND_WITH_AGE = (BlindReason.TOO_OLD, BlindReason.FORGOTTEN)


class Standing(StrEnum):
    HANDED_OVER = "handed_over"
    ON_ITS_WAY = "on_its_way"
    MISSED = "missed"  # Sursa meant it for the endpoint
    POSSIBLE_LOSS = "possible_loss"
    ACCEPTED = "accepted"  # either of those two, and an operator has accepted the loss
    NOT_SENT = "not_sent"  # by Sursa's choice
    OUT_OF_SCOPE = "out_of_scope"


@dataclass(frozen=True)
class Evidence:
    handed_over: bool = False  # it is stored, and not withheld
    withheld: bool = False
    fate: Fate = Fate.WITHHELD  # by the endpoint's settings and deliveries as they are now
    coming: bool = False  # it is young, and Sursa has not given up on it
    blind: BlindReason | None = None
    in_scope_then: bool = False  # by some settings that the endpoint may have had at its time
    noted: bool = False  # as a possible loss, by an earlier run
    accepted: bool = False


def verdict(evidence: Evidence) -> Standing:
    if evidence.handed_over:
        return Standing.HANDED_OVER
    if evidence.fate is Fate.RECOVERED:
        if evidence.coming:
            return Standing.ON_ITS_WAY
        return Standing.ACCEPTED if evidence.accepted else Standing.MISSED
    outside = evidence.fate is Fate.DROPPED
    blind = evidence.blind and not (evidence.withheld and evidence.blind in BLIND_WITH_AGE)
    if evidence.noted or (blind and (evidence.withheld or evidence.in_scope_then or not outside)):
        return Standing.ACCEPTED if evidence.accepted else Standing.POSSIBLE_LOSS
    return Standing.OUT_OF_SCOPE if outside else Standing.NOT_SENT
