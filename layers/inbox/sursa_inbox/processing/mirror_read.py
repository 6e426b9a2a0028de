"""A mirror's object is read before its call, since the read may show that no call is needed."""

from dataclasses import replace

from sursa_inbox import clock
from sursa_inbox.consumers.calls import Failed, GaveUp, Later, ReadRequest
from sursa_inbox.consumers.verdicts import Verdict
from sursa_inbox.model.events.envelope import read_body
from sursa_inbox.model.lanes.decision import needs_call
from sursa_inbox.model.mirrors.absence import Belief
from sursa_inbox.processing.share import Share


def read_for_call(share: Share) -> bool:
    """Whether the share goes into a call. If not, what came of the read is on its lane."""
    turn, spec = share.turns[0], share.spec
    subject = read_body(turn.reader.body, clock.now()).object
    assert subject is not None
    answer = turn.current = turn.reader.answer(ReadRequest(*subject))
    if not isinstance(answer, Failed | Later | GaveUp):
        assert turn.reader.reading is not None
        is_proven = answer is not None or turn.reader.belief is Belief.GONE
        if is_proven and (needs_call(turn.event, spec) or not share.read.copy.matches(turn.reader.reading)):
            return True
        share.record_unchanged()
        return False
    if not (spec.batch_size or isinstance(answer, Later)):
        return True  # its process raises the error, so that `on_failure` hears of it
    share.claim(1)
    if share.is_claimed:
        share.called = True
        setback = (
            replace(answer, cause="the object could not be read") if isinstance(answer, Failed) else answer
        )
        share.record(Verdict(0, setback), clock.now(), share.read.batch_limit)
    return False
