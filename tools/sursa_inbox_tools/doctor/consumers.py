"""Do the consumers import, and can the events that they ask for ever come?"""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from functools import partial

from sursa_inbox.consumers.calls import Catalog
from sursa_inbox.endpoint.access import NO_READER_KEY
from sursa_inbox.errors import InboxError
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.endpoint.scope import ADMIN_AREAS, Scope
from sursa_inbox.model.events.masks import covers
from sursa_inbox_tools.doctor.findings import Finding, Warn, check
from sursa_inbox_tools.typos import typo_warning


def check_consumers(
    catalog: Catalog, scope: Scope | None, types: list[str] | None = None, has_reader_key: bool = True
) -> Iterator[Finding]:
    for module, failure in catalog.broken.items():
        yield Finding("fail", module, f"It does not import: {failure.message or failure.cause}")
    if not catalog.specs and not catalog.broken:
        yield Finding("warn", "consumers", "There are none. Add a module to functions/processor/consumers/.")
    for spec in catalog.specs.values():
        yield check(f"consumer {spec.label}", partial(_consumer, spec, scope, types, has_reader_key))


def check_renames(catalog: Catalog, renames: Mapping[str, str], flags: str) -> Iterator[Finding]:
    """`renames` leads from each stored name to the name that the consumer last had."""
    for old, new in renames.items():
        if old not in catalog.specs and (spec := catalog.specs.get(new)):
            yield Finding(
                "fail",
                f"rename of {old}",
                f'{spec.label} no longer has formerly="{old}", so it has lost its positions, its pause and what '
                f'waited for it. Give it formerly="{old}" and deploy. If it is meant to start afresh: '
                f"sursa-inbox retire {old}{flags}",
            )


def _consumer(spec: Spec, scope: Scope | None, types: list[str] | None, has_reader_key: bool) -> str:
    for mask in spec.all_masks:
        if types is not None and not any(covers(mask, name) for name in types):
            hint = "".join(f" Did you mean {name}?" for name in get_close_matches(mask, types, 1))
            raise InboxError(f"Sursa's catalog has no type for {mask}.{hint}")
        if scope and mask in spec.unless and not _is_sent(mask, scope, types):
            raise InboxError(
                f"unless={mask!r} is not within the scope ({' '.join(scope.events)}), so it would not cancel. Add it "
                f"to the endpoint. {typo_warning(mask) or ''}"
            )
        if scope and not any(covers(mask, other) or covers(other, mask) for other in scope.events):
            raise InboxError(
                f"{mask} is outside the scope ({' '.join(scope.events)}), so it never runs. Add it to the endpoint, "
                f"or remove the handler. {typo_warning(mask) or ''}"
            )
        if scope and not scope.admin and mask.partition(".")[0] in ADMIN_AREAS:
            raise InboxError(
                f"{mask} goes only to an admin endpoint. Connect with --admin, or remove the handler."
            )
    if spec.mirrors and not has_reader_key:
        raise InboxError(NO_READER_KEY)
    if types is None and (typos := list(filter(None, map(typo_warning, spec.all_masks)))):
        raise Warn(" ".join(typos))
    if spec.mirrors and scope and not any(covers(mask, f"{spec.mirrors}.*") for mask in scope.events):
        return f"mirrors {spec.mirrors}, though the scope takes only some of {spec.mirrors}.*"
    if spec.mirrors:
        return f"mirrors {spec.mirrors}"
    parts = [f"takes {', '.join(spec.masks)}"] if spec.masks else []
    return "; ".join(parts + [f"timer {each.name} after {', '.join(each.masks)}" for each in spec.timers])


def _is_sent(mask: str, scope: Scope, types: list[str] | None) -> bool:
    """Whether the scope takes every type of the mask. Without Sursa's catalog, any overlap will do."""
    if types is None:
        return any(covers(mask, other) or covers(other, mask) for other in scope.events)
    return all(scope.takes(name) for name in types if covers(mask, name))
