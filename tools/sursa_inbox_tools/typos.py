"""Near matches for a mask, where Sursa's catalog is not at hand."""

from difflib import get_close_matches

from sursa_inbox_tools.simulator.organization import KNOWN_TYPES


def typo_warning(mask: str) -> str | None:
    """Sursa has more types than are known here, so only a mask that nearly matches one is suspect."""
    area, _, action = mask.partition(".")
    known = [name.split(".") for name in KNOWN_TYPES]
    area = _nearest(area, [each for each, _ in known])
    actions = [each for of, each in known if of == area]
    if action.removeprefix("un") not in actions:  # `unpublished` is no slip for `published`
        action = _nearest(action, actions)
    meant = f"{area}.{action}"
    return None if mask in ("*", meant) else f"{mask} is not a known event type. Did you mean {meant}?"


def _nearest(word: str, words: list[str]) -> str:
    return next(iter(get_close_matches(word, words, 1, cutoff=0.75)), word)
