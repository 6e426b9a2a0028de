"""Each mirror's last comparison with Sursa, and what an operator must decide about it."""

from sursa_inbox import clock
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.mirrors.mirror_comparison import Correction, Difference, Method, MirrorRecord
from sursa_inbox.model.mirrors.reader_view import ReaderView
from sursa_inbox_tools.operations.views import View
from sursa_inbox_tools.overlap import overlapped
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count, moment

METHODS = {
    Method.UNLISTABLE: "Sursa does not list this type, so the mirror's objects are read one by one.",
    Method.OUTDATED_KEY: "The reader key is from before the endpoint was narrowed. Store a new one with `connect`.",
}


def read(stack: Stack) -> list[View]:
    mirrors = stack.inbox.mirrors
    specs = sorted((mirrors.deployed() or {}).values(), key=lambda spec: spec.label)
    view = mirrors.view.read() if specs else None
    return list(overlapped(lambda spec: _view(stack, spec, view), specs))


def in_words(mirror: View) -> str:
    """When it was last compared, and what came of that."""
    if not mirror["compared_at"]:
        return (
            "is being compared with Sursa" if mirror["comparing"] else "has not been compared with Sursa yet"
        )
    text = f"was compared with Sursa at {mirror['compared_at']}"
    if mirror["method"] == Method.LIST:
        text += f" ({count(mirror['listed'], mirror['type'])})"
    corrected = ", ".join(f"{number:,} {kind}" for kind, number in mirror["corrected"].items() if number)
    parts = [f"{mirror['reads']:,} read again; {corrected or 'nothing corrected'}"] if mirror["reads"] else []
    parts += [f"{mirror['waiting']:,} still waiting or parked"] if mirror["waiting"] else []
    return f"{text}: {'; '.join(parts) or 'no difference'}"


def lines(mirror: View) -> list[str]:
    return [f"{mirror['name']} {in_words(mirror)}.", *"\n".join(remarks(mirror)).splitlines()]


def remarks(mirror: View) -> list[str]:
    problem = mirror["problem"] and f"{mirror['name']} could not be compared. {mirror['problem']}"
    return list(filter(None, (problem, mirror["note"], mirror["key_may_lack"], mirror["may_lack"])))


def _outgrown_key(spec: Spec, stack: Stack) -> str:
    return (
        f"The endpoint has gained a collection since the reader key was stored, and {spec.label} lacks what the key "
        "does not see. Set SURSA_READER_KEY to a key that sees it, which may be the same one, and run:\n"
        f"`sursa-inbox connect{stack.flags}`"
    )


def _view(stack: Stack, spec: Spec, view: ReaderView | None) -> View:
    assert spec.mirrors is not None
    record = stack.inbox.mirrors.record(spec.name).read() or MirrorRecord()
    last = record.last
    corrected = stack.inbox.mirrors.comparisons.corrections(last) if last else dict.fromkeys(Correction, 0)
    note = METHODS[last.method] if last and last.method is Method.UNLISTABLE else None
    if still_there := corrected.pop(Correction.STILL_THERE):
        note = (
            f"Sursa's list lacked {count(still_there, spec.mirrors)} that a read then found, so it was cut short "
            "or shifted while it was read. Those were kept."
        )
    may_lack = None
    if not stack.inbox.mirrors.has_consent(spec, view, record):
        lacking = last.found.get(Difference.NO_CONSENT) if last else None
        what = (
            f"{count(lacking, spec.mirrors)} that the reader key lists"
            if lacking
            else f"any {spec.mirrors} that is in scope and has had no event"
        )
        may_lack = (
            f"{spec.label} may lack {what}. If the key sees no more than the endpoint, "
            f"a sync keeps it whole from then on:\n`sursa-inbox sync {spec.label}{stack.flags}`"
        )
    return {
        "name": spec.label,
        "type": spec.mirrors,
        "compared_at": moment(last.began_at) if last else None,
        "comparing": record.running is not None,
        "method": last.method.value if last else None,
        "listed": last.listed if last else None,
        "reads": last.reads if last else 0,
        "waiting": last.found.get(Difference.WAITING, 0) if last else 0,
        "corrected": {kind.value: number for kind, number in corrected.items()},
        "note": note,
        "problem": METHODS[Method.OUTDATED_KEY] if view and view.key_is_outdated else record.problem,
        "overdue": record.is_overdue(clock.now()),
        "may_lack": may_lack,
        "key_may_lack": _outgrown_key(spec, stack)
        if view and view.key_may_lack_part_of(view.scope)
        else None,
    }
