"""Reading a scope as people write it. A ValueError says what is wrong and how to put it."""

from collections.abc import Mapping
from typing import Any

from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox.model.events.masks import read_mask
from sursa_inbox_tools.pasted import bare

SCOPE_FIELDS = ("events", "collections", "all_collections", "tags", "admin", "data_profile", "thin")


def make_scope(fields: Mapping[str, Any]) -> Scope:
    """From flags or from samconfig.toml."""
    fields = {name.lower().replace("-", "_"): value for name, value in fields.items()}
    if unknown := [name for name in fields if name not in SCOPE_FIELDS]:
        raise ValueError(f"There is no setting {unknown[0]!r}. The settings are {', '.join(SCOPE_FIELDS)}.")
    masks = tuple(
        dict.fromkeys(read_mask(mask) for words in _names(fields, "events") for mask in words.split())
    )
    if not masks:
        raise ValueError('The scope has no default: name its events, as in --events "card.*".')
    collections = _names(fields, "collections")
    if bool(collections) == _flag(fields, "all_collections"):
        raise ValueError("The scope needs either --collection NAME or --all-collections, and not both.")
    if not isinstance(profile := fields.get("data_profile"), str | None) or (
        profile is not None and not bare(profile)
    ):
        raise ValueError("data_profile must be a name.")
    tags = _names(fields, "tags")
    return Scope(
        masks, collections, tags, _flag(fields, "admin"), profile and bare(profile), _flag(fields, "thin")
    )


def _names(fields: Mapping[str, Any], name: str) -> tuple[str, ...]:
    given = fields.get(name, ())
    given = [given] if isinstance(given, str) else given
    if not isinstance(given, list | tuple) or not all(isinstance(each, str) for each in given):
        raise ValueError(f'{name} must be a list of names, as in ["support"].')
    names = tuple(dict.fromkeys(filter(None, (bare(part) for each in given for part in each.split(",")))))
    if given and not names:  # an unset shell variable must not lift a limit
        raise ValueError(f"{name} has an empty name.")
    return names


def _flag(fields: Mapping[str, Any], name: str) -> bool:
    if not isinstance(value := fields.get(name, False), bool):
        raise ValueError(f"{name} must be true or false, without quotes.")
    return value
