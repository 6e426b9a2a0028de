"""Every field that 0.2.0 stored about the endpoint, the feed and operators' changes is read."""

from dataclasses import replace
from datetime import date, timedelta

import pytest

from sursa_inbox.model.action_record import ActionRecord
from sursa_inbox.model.endpoint.connection import Connection, Endpoint
from sursa_inbox.model.endpoint.rotation import Attempt, Retirement, Rotated, Rotation
from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox.model.recovery.comparison import Comparison, Span
from sursa_inbox.model.recovery.coverage import BlindReason, BlindSpan, Coverage, Period
from sursa_inbox.model.recovery.findings import Finding, Outcome
from sursa_inbox.model.recovery.paging import Bookmark, Trail
from sursa_inbox.model.recovery.receipt import Daily, Pass, Receipt
from sursa_inbox.model.recovery.ties import Instant, Sibling
from sursa_inbox.model.recovery.window import Gap, Progress, Window
from sursa_inbox.storage.action_records import ActionRecords
from tests.support.format_2 import at, load_rows, sample, with_every_field

REASONS = ("disconnected", "disabled", "replaced", "unseen", "too_old")
OUTCOMES = (
    *("finished", "erased", "test", "out_of_scope", "on_its_way"),
    *("withheld", "unfinished", "missing", "not_in_feed", "differs"),
)
ENDINGS = ("started", "completed", "failed", "interrupted")
STAGES = {"survey": "feed", "choose": "feed", "compare": "feed", "compare_again": "done", "done": "done"}
DAY = date(2026, 11, 30)

SCOPE = Scope(("card.*",), ("support",), ("faq",), True, "public", True)
CONNECTION = Connection(
    endpoint_id="wh_1",
    url="https://a.example",
    scope=SCOPE,
    connected_at=at(1),
    paths={"person": "/v1/people"},
    admin_key_in_aws=False,
    tested=True,
    seen=Endpoint("wh_1", "https://b.example", "paused", SCOPE, "ours"),
    trouble="trouble",
    pending="token",
    ended=True,
    seen_at=at(2),
    org_id="org_1",
    admin_key_digest="digest",
)
WINDOW = Window(
    number=1,
    start=at(3),
    end=at(4),
    cursor="cursor",
    whole=True,
    counts={"seen": 4},
    listed=9,
    last_listed=at(5),
    newest_first=True,
    rechecks=True,
    failed_types=frozenset({"card"}),
    reads_failed=True,
    by_operator=True,
    trusted_from=at(6),
    trusted_until=at(7),
    trail=Trail(3, "landmark"),
    instant=Instant(at(8), (Sibling("digest", "e1", True),)),
    second_reading=True,
)
UNTAGGED = replace(SCOPE, tags=())
PROGRESS = Progress(
    began=at(9),
    checkpoint=at(10),
    window=replace(WINDOW, number=2, whole=False).from_the_start(),  # its losses are yet to be noted
    finished=WINDOW,
    gap=Gap(at(11), at(12)),
    problem="problem",
    not_before=at(13),
    unchecked=tuple(
        BlindSpan(at(22 + 4 * n), at(24 + 4 * n), BlindReason(why), True) for n, why in enumerate(REASONS)
    ),
    coverage=Coverage(
        (
            Period(at(20), at(22), "", (SCOPE,), BlindReason.FORGOTTEN),
            *(
                Period(at(24 + 4 * n), at(26 + 4 * n), "", (SCOPE,), BlindReason(REASONS[n]))
                for n in range(4)
            ),
            Period(at(40), at(44), "", (SCOPE,), BlindReason.TOO_OLD),
            Period(at(44), at(45), "", (SCOPE, UNTAGGED)),
            Period(at(45), at(55), "", (UNTAGGED,)),
        ),
        looks=(at(55),),
        final_until=at(55),
        ended=BlindReason.DISABLED,
    ),
    bookmarks=(Bookmark("wh_1", at(14), "page"),),
    redeliveries=("dlv_1",),
    failing_since=at(15),
    watched_from=at(16),
    lease_owner="holder",
    lease_ends=at(17),
)
ROTATION = Rotation(
    lease_owner="holder",
    lease_ends=at(18),
    attempt=Attempt("two", "key", 24, "f1"),
    last=Rotated("one", at(19), Retirement(("f0",), 60)),
)
RECEIPT = Receipt(
    day=DAY,
    checked_at=at(20),
    digests={3: 12345},
    counts={"card.updated": {Outcome(each): count for count, each in enumerate(OUTCOMES, 1)}},
    findings=(
        *(
            Finding(Outcome(each), f"e-{each}", "card.updated", at(21), True, ("app",))
            for each in OUTCOMES[5:]
        ),
        Finding(Outcome("withheld"), "e-unsent", "card.updated", at(21), False),
    ),
    failing=5,
)


def daily(stage="compare", comparing="arrivals"):
    spans = (Span(at(22), at(23)),), (Span(at(24), at(25)),)
    running = Pass(
        start=at(26),
        end=at(27),
        stage=stage,
        cursor="survey",
        digests={DAY: {3: 12345}},
        days=(DAY,),
        comparison=Comparison(*spans, comparing, "cursor", Trail(2, "one")),
        drafts=(RECEIPT,),
        recover_from=at(28),
        again=(DAY,),
        trail=Trail(4, "two"),
    )
    return Daily(at(29), running, 2, lease_owner="holder", lease_ends=at(30))


def action(ending):
    return ActionRecord(
        id=ending,
        at=at(40 - ENDINGS.index(ending)),
        who="arn:aws:iam::123456789012:user/operator",
        face="console" if ending == "failed" else "command",
        what="skip",
        summary="a summary",
        reason="a reason",
        consumer="app",
        events=("e1",),
        counts={"events": 1},
        work="skip-1",
        outcome=ending,
    )


@pytest.fixture
def world():
    with with_every_field() as world:
        yield world


def test_every_field_of_the_connection_is_read(world):
    assert world.inbox.setup.connection.read() == CONNECTION


def test_every_field_of_the_feeds_progress_is_read(world):
    assert world.inbox.setup.progress.read() == PROGRESS


def test_every_field_of_a_rotation_is_read(world):
    assert world.inbox.setup.rotation.read() == ROTATION


def test_every_field_of_a_receipt_is_read(world):
    assert world.inbox.receipts.of([DAY]) == {DAY: RECEIPT}


def test_every_field_of_the_daily_pass_is_read_at_every_stage(world):
    assert world.inbox.receipts.daily.read() == daily()
    for row, stages in zip(sample("fields")["daily_at_each_stage"], STAGES.items(), strict=True):
        load_rows(world, [row])
        assert world.inbox.receipts.daily.read() == daily(*stages)


def test_every_field_of_an_operators_change_is_read(world):
    records, expected = ActionRecords(world.inbox.table, timedelta(days=30)), list(map(action, ENDINGS))
    assert list(records.between(None, None)) == list(records.about("e1")) == expected
