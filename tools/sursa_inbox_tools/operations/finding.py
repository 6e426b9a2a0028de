"""What someone means by a word that they typed in place of an event's id."""

import re
from contextlib import suppress
from itertools import islice

from sursa_inbox.model.keys import object_key, object_of
from sursa_inbox_tools import parse
from sursa_inbox_tools.operations import look
from sursa_inbox_tools.operations.selection import Selection
from sursa_inbox_tools.overlap import overlapped
from sursa_inbox_tools.stack_lookup import Stack

EVENT_ID = re.compile(r"(?i)(evt|probe|sync|unreadable)[_-]")
USUAL_TYPES = ("card", "question", "announcement", "comment")
ARRIVALS_SAMPLED = 200


def meant_by(stack: Stack, text: str) -> str | tuple[str, str] | Selection:
    """An event's id, an object, or else a search."""
    if look.is_stored(stack, text):
        return text
    with suppress(ValueError):
        if not re.search(r"\s.*:|://", text):
            return parse.read_object(text)
    if EVENT_ID.match(text):
        return text
    arrivals = islice(
        stack.inbox.history.received(newest_first=True, page=ARRIVALS_SAMPLED), ARRIVALS_SAMPLED
    )
    seen = (subject[0] for each in arrivals if (subject := object_of(each.key[0])))
    subjects = [(object_type, text) for object_type in dict.fromkeys((*USUAL_TYPES, *seen))]
    known = overlapped(lambda each: stack.inbox.objects.is_known(object_key(*each)), subjects)
    return next(
        (each for each, is_known in zip(subjects, known, strict=True) if is_known), Selection(text=text)
    )
