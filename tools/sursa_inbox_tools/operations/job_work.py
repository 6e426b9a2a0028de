"""How far a job has come, and waiting until it has ended or stands still."""

from collections import Counter
from collections.abc import Callable
from datetime import timedelta

from sursa_inbox import clock, wiring
from sursa_inbox.model.lanes.job import Job
from sursa_inbox_tools.operations.names import Names
from sursa_inbox_tools.operations.views import View
from sursa_inbox_tools.operations.waiting import Waits
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count

SHORTEST_POLL, LONGEST_POLL = timedelta(seconds=0.5), timedelta(seconds=5)
PATIENCE = timedelta(minutes=2)  # longer than a sweep takes to make up for a lost wake-up
SOON = timedelta(minutes=1)  # a retry that is due within this is waited for


def view(stack: Stack, waits: Waits, job: Job, *, has_ended: bool = False) -> View:
    """`left` counts the objects that have not run, by their state."""
    lanes = [] if has_ended else wiring.job_runner(stack.inbox).open_lanes(job)
    left = Counter(
        waits.lane_state(lane) if lane.block and not lane.commands else "waiting" for lane in lanes
    )
    unstarted = max(job.all_objects - job.ran - job.parked - len(job.open), 0)
    left += Counter(
        {
            "begun": len(job.open) * has_ended,
            "parked": job.parked,
            "stopped" if job.cancelled else "waiting": unstarted,
        }
    )
    waiting = next((lane for lane in lanes if lane.commands or not lane.block), None)
    return {
        "id": job.id,
        "consumer": Names(stack).label(job.consumer),
        "started": job.started,
        "total": job.total,
        "objects": job.all_objects,
        "ran": job.ran + (0 if has_ended else len(job.open) - len(lanes)),
        "left": dict(sorted(left.items())),
        "cancelled": job.cancelled,
        "ended": has_ended,
        "why": waits.why(waiting) if waiting else waits.obstacle(job.consumer),
    }


def in_words(job: View) -> str:
    return ", ".join(
        [
            f"{count(job['ran'], 'object')} ran",
            *(f"{number:,} {state}" for state, number in job["left"].items()),
        ]
    )


def wait(stack: Stack, job: Job, report: Callable[[str], None]) -> View:
    """It also starts the job's tasks. If this stops, the sweeper carries on."""
    runner, waits, moved_at = wiring.job_runner(stack.inbox), Waits.of(stack), clock.now()
    spec, last = waits.spec(job.consumer), None
    one_call = (
        timedelta(seconds=spec.timeout + (spec.interval or 0) + min(spec.batch_wait, PATIENCE.seconds))
        if spec
        else timedelta(0)
    )
    while True:
        runner.advance(clock.now(), only=job.id)
        if (running := stack.inbox.jobs[job.id].read()) is None:
            return view(stack, waits, stack.inbox.jobs.ended(job.id) or job, has_ended=True)
        job, now, lanes = running, clock.now(), runner.open_lanes(running)
        progress = job.started, [lane.finished for lane in lanes]
        moved_at, last = now if progress != last else max(moved_at, min(job.next_at, now)), progress
        state = waits.state(job.consumer)
        is_put_off = (
            bool(lanes)
            and not job.is_starting_tasks
            and all(
                lane.block and lane.block.until and lane.block.until > now + SOON and not lane.commands
                for lane in lanes
            )
        )
        if state.paused or state.breaker_open or is_put_off or now >= moved_at + PATIENCE + one_call:
            return view(stack, waits, job)
        report(f"Ran {job.ran:,} of {count(job.all_objects, 'object')}")
        backoff = (now - moved_at) / 8  # it looks less often the longer nothing has moved
        clock.sleep(min(max(job.next_at - now, backoff, SHORTEST_POLL), LONGEST_POLL).total_seconds())
