"""The rotation's steps, as the state machine calls them."""

import pytest

from sursa_inbox.errors import Busy, SursaRefused, SursaUnavailable
from sursa_inbox_tools.simulator import Response, new_secret, sign
from tests.support.crashes import at_every_call


@pytest.fixture(autouse=True)
def connected(world):
    world.connect()


def rotate(world, execution="one", **request):
    return world.invoke("Rotator", {"step": "rotate", "execution": execution, "request": request})


def wake(world, retirement):
    world.time.advance(retirement["wait_seconds"])
    world.invoke("Rotator", {"step": "retire", "request": retirement})


def stored(world):
    return world.inbox.signing_secret.read().split()


def delivered(world):
    world.sursa.emit("card.updated")
    world.sursa.deliver()
    return world.endpoint.deliveries[-1].answers


@at_every_call("Rotator", when=["before"])
def test_no_delivery_is_refused_at_any_point_of_a_rotation(world, crash):
    world.connect()
    old, answers = world.endpoint.secret, []
    crash.arm(instead=lambda: answers.extend(delivered(world)))
    retirement = rotate(world)
    assert stored(world) == [world.endpoint.secret, old]
    assert old[6:] not in repr((retirement, world.items(), world.logs))
    wake(world, retirement)
    assert (stored(world), {*answers, *delivered(world)}) == ([world.endpoint.secret], {204})


def test_a_rotation_that_wakes_after_one_for_a_leak_leaves_the_newest_alone(world):
    first = rotate(world)
    leaked = world.endpoint.secret
    assert delivered(world) == [204]
    wake(world, rotate(world, "two", overlap_hours=0))
    world.time.advance(30)
    assert world.request(sign([leaked], "e", int(world.time.now().timestamp()), b"{}"), b"{}").status == 400
    wake(world, first)
    assert stored(world) == [world.endpoint.secret] != [leaked]


@pytest.mark.parametrize(
    "finisher", [{}, {"execution": "two"}, {"execution": "daily", "every_days": 90}], ids=str
)
def test_a_lost_reply_is_one_rotation(world, finisher):
    world.sursa.lose_reply("rotate-secret", times=4)
    with pytest.raises(SursaUnavailable):
        rotate(world)
    wake(world, rotate(world, **finisher))
    assert (world.endpoint.rotations, stored(world)) == (1, [world.endpoint.secret])


@pytest.mark.parametrize("meanwhile", ["a leak", "a paste"])
def test_a_lost_reply_does_not_come_back_over_a_newer_secret(world, meanwhile):
    world.sursa.lose_reply("rotate-secret", times=4)
    with pytest.raises(SursaUnavailable):
        rotate(world)
    lost = world.endpoint.secret
    if meanwhile == "a leak":
        rotate(world, "two", overlap_hours=0)
    else:
        world.endpoint.secret = new_secret()
        world.inbox.signing_secret.write(world.endpoint.secret)
    wake(world, rotate(world))
    assert stored(world) == [world.endpoint.secret] != [lost]


@at_every_call("Rotator", only=lambda call: call.operation.startswith("Put"))
def test_a_step_that_dies_is_repeated_and_makes_one_rotation(world, crash):
    world.connect()
    crash.arm()
    retirement = rotate(world)
    assert delivered(world) == [204]
    world.time.advance(90)
    retirement = retirement or rotate(world)
    for _ in range(2):
        wake(world, retirement)
    assert (world.endpoint.rotations, stored(world)) == (1, [world.endpoint.secret])


def test_two_rotations_do_not_write_at_once(world):
    def second():
        with pytest.raises(Busy):
            rotate(world, "two", overlap_hours=0)

    world.before(lambda call: call.operation == "PutSecretValue", second)
    rotate(world)
    assert world.endpoint.rotations == 1


def test_the_schedule_rotates_by_age_and_not_at_all_without_a_key(world):
    rotations = []
    for day, every in ((89, 90), (1, 0), (0, 90), (89, 90), (1, 90)):
        world.time.advance(days=day)
        rotate(world, f"run {len(rotations)}", every_days=every)
        rotations.append(world.endpoint.rotations)
    assert rotations == [0, 0, 1, 1, 2]
    world.inbox.admin_key.write(" ")
    world.time.advance(days=99)
    assert (rotate(world, every_days=90)["wait_seconds"], world.endpoint.rotations) == (0, 2)


def test_a_refused_rotation_is_not_left_pending(world):
    world.sursa.fail("rotate-secret", Response(403))
    with pytest.raises(SursaRefused):
        rotate(world)
    assert world.inbox.setup.rotation.read().attempt is None


@pytest.mark.parametrize("finisher", [{}, {"overlap_hours": 0}, {"every_days": 90}], ids=str)
def test_whatever_finishes_a_rotation_for_a_leak_makes_a_new_secret_and_keeps_no_old_one(world, finisher):
    world.sursa.lose_reply("rotate-secret", times=4)
    with pytest.raises(SursaUnavailable):
        rotate(world, overlap_hours=0)
    rotate(world, "two", **finisher)
    assert (world.endpoint.rotations, stored(world)) == (2, [world.endpoint.secret])


def test_a_refusal_after_a_lost_reply_leaves_the_attempt_for_the_daily_run(world):
    world.sursa.lose_reply("rotate-secret")
    world.sursa.fail("rotate-secret", Response(409), after=1)
    with pytest.raises(SursaRefused):
        rotate(world)
    rotate(world, "daily", every_days=90)
    assert (world.endpoint.rotations, stored(world)[0]) == (1, world.endpoint.secret)


def test_each_of_two_overlapping_rotations_removes_its_own_old_secret_after_its_own_overlap(world):
    first, middle = rotate(world, overlap_hours=1), world.endpoint.secret
    second = rotate(world, "two")
    wake(world, first)
    assert (stored(world), first["wait_seconds"] >= 3600) == ([world.endpoint.secret, middle], True)
    wake(world, second)
    assert stored(world) == [world.endpoint.secret]


@pytest.mark.parametrize("admin_key", [False, True])
def test_the_daily_run_removes_an_old_secret_whose_execution_was_stopped(world, admin_key):
    rotate(world)
    if not admin_key:
        world.inbox.admin_key.write(" ")
    sizes = []
    for day in range(2):
        world.time.advance(hours=23)
        wake(world, rotate(world, f"day {day}", every_days=90))
        sizes.append(len(stored(world)))
    assert sizes == [2, 1]
