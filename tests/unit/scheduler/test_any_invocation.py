"""The rules hold whatever the consumers, the work, the delays and the failures."""

from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from sursa_inbox.model.consumers.consumer_state import BREAKER_THRESHOLD
from sursa_inbox.model.lanes.lane import WorkKind
from sursa_inbox.model.messages import Slot
from sursa_inbox.scheduler.instructions import Renew
from sursa_inbox.scheduler.news import CallEnded
from tests.unit.scheduler.rules import checked
from tests.unit.scheduler.stage import app
from tests.unit.scheduler.world import World

LIMITS = [{}, {}, {"interval": 0.3}, {"interval": 12}, {"concurrency": 1}, {"concurrency": 8}]
LIMITS += [{"size": 10}, {"size": 10, "wait": 3}, {"size": 4, "wait": 30, "interval": 0.5}]
TIMES = [0, 0, 0, 0.1, 0.6, 1, 3, 10]


def a_world(random, *, calm=False):
    """Nothing goes wrong in a calm one."""

    def pick(usual, *others):
        return usual if calm or random.random() < 0.7 else random.choice(others)

    apps = [
        app(
            name,
            **random.choice(LIMITS),
            timeout=pick(30, 3, 100),
            takes=pick(random.choice([0.01, 0.3, 2]), 20, 1000),
            fails=pick(0, 0.3, 1),
            holds_for=pick(None, None, 2, 20, 200),
            body=pick(1000, 2_000_000),
            loaded=pick(True, True, True, False),
            leased_elsewhere=pick(False, False, True),
            inherited_until=pick(0, 0, 3),
        )
        for name in "abc"[: random.randint(1, 3)]
    ]
    world = World(
        *apps,
        seed=random.random(),
        seconds=pick(900, 50, 130),
        slot=random.choice([*Slot]),
        delay=random.choice([0.002, 0.02, 0.2]),
        faults=pick(0, 0.02, 0.2),
        hops=pick(0, 1, 9),
        memory=pick(2**30, 2**27),
        importing=pick(False, False, True),
    )
    world.delays = pick({}, {CallEnded: 0}, {Renew: 50})
    for _ in range(random.choice([0, 1, 5, 30])):
        world.event(f"new{random.randrange(random.choice([2, 30]))}", random.choice(TIMES))
    for name in world.apps:
        for prefix in "xy"[: random.randrange(3)]:
            world.backlog(
                name,
                pick(random.choice([1, 3, 12]), 3, 120),
                random.choice([1, 1, 4]),
                when=random.choice(TIMES),
                due=pick(0, 2, 30, 200),
                prefix=prefix,
                kind=pick(WorkKind.LIVE, WorkKind.RETRY, WorkKind.BULK),
                has_command=pick(False, False, True),
            )
        if change := pick(None, {"paused": True}, {"failing_objects": BREAKER_THRESHOLD}):
            world.change(name, random.choice(TIMES), **change)
    if pick(False, False, True):
        world.deploy(random.choice(TIMES))
    return world


seeds = st.integers(min_value=0)


@settings(max_examples=120)
@given(seeds)
def test_every_rule_holds_in_any_world(seed):
    checked(a_world(Random(seed)))


@settings(max_examples=60)
@given(seeds)
def test_in_a_calm_world_each_lane_runs_its_events_once_and_in_order(seed):
    world = checked(a_world(Random(seed), calm=True))
    for name, spec in world.specs.items():
        ran = [event for call in world.started(name) for event in call.events]
        assert len(ran) == len(set(ran))
        for partition in {event.partition for event in ran}:
            times = [event.stored_at for event in ran if event.partition == partition]
            assert times == sorted(times)
        if not spec.has_limits:
            assert all(name in event.done for event in world.events if event.filed_at)
