"""Values at the end of their range get an answer or an error, and no traceback."""

import pytest

pytestmark = pytest.mark.in_memory


@pytest.mark.parametrize(
    "line",
    [
        "events --since 9999-12-31 --until 9999-12-31",
        "events --since 0001-01-01 --until 9999-12-31T23:59:59",
        "events --limit 99999999999999999999",
        "audit --until 0001-01-02",
        "audit --since 0001-01-01",
        "actions --since 0001-01-01 --until 9999-12-31T23:59:59.999999",
        "accept-loss --since 0001-01-01 --reason old --dry-run",
        "reconcile --since 0001-01-01 --trust-scope --until 9999-12-31T23:59:59.999999",
        "why card:c1 --since 0001-01-01",
    ],
)
def test_an_extreme_time_or_number_gives_no_traceback(world, line):
    world.connect()
    world.deliver(world.event())
    assert world.cli(*line.split(), code=None)


@pytest.mark.parametrize("name", ["", " ", '""'])
def test_an_empty_stack_name_does_not_mean_the_default_stack(world, name):
    world.consumer()
    assert "It is empty" in world.cli("pause", "app", "--stack-name", name, "--yes", code=2)
    assert not world.inbox.pauses.all()
