"""`sursa-inbox pause`, `resume` and `retire`."""

import click

from sursa_inbox.errors import InboxError
from sursa_inbox.model.command import Action
from sursa_inbox.model.job import Task
from sursa_inbox.model.stored_event import UNLOADED
from sursa_inbox.scheduling.pauses import wake
from sursa_inbox_tools.cli import options
from sursa_inbox_tools.cli.jobs import run_job
from sursa_inbox_tools.operations.survey import Survey
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import progress, say
from sursa_inbox_tools.wording import count

RETIRE_RATE = 50  # no handler runs

for_a_consumer = options.stacked(
    click.argument("consumer", type=options.NAME),
    options.dry_run_option,
    options.yes_option,
    options.with_stack,
)


@click.command(short_help="Hold a consumer's events back, without using attempts.")
@for_a_consumer
def pause(stack: Stack, consumer: str, dry_run: bool, yes: bool) -> None:
    """Let CONSUMER's events wait, in order, until `resume`. A handler that is running finishes.

    \b
    Example:
      sursa-inbox pause search-index
    """
    name = stack.consumer(consumer).name
    if name in stack.inbox.pauses.all():
        say(f"{name} is paused already.")
        return
    plan = f"Pause {name}. It has {_events(_backlog(stack, name))} waiting, and new ones will wait too."
    if options.agreed(plan, yes=yes, dry_run=dry_run):
        stack.inbox.pauses.pause(name)
        say(f"Paused. No alarm rings for what waits, so remember: sursa-inbox resume {name}{stack.flags}")


@click.command(short_help="Let a paused consumer go on.")
@for_a_consumer
def resume(stack: Stack, consumer: str, dry_run: bool, yes: bool) -> None:
    """Let CONSUMER work through what has waited, 300 objects a minute. A parked lane stays parked.

    \b
    Example:
      sursa-inbox resume search-index
    """
    paused = {name.lower(): name for name in stack.inbox.pauses.all()}
    if (name := paused.get(consumer.lower())) is None:
        say(f"{stack.consumer(consumer).name} is not paused.")
    elif options.agreed(
        f"Resume {name}, with {_events(_backlog(stack, name))} waiting.", yes=yes, dry_run=dry_run
    ):
        stack.inbox.pauses.resume(name)
        stack.inbox.breakers.close(name)
        wake(stack.inbox.due_index, stack.inbox.queue, name)
        say(f"Resumed. To watch it catch up: sursa-inbox status{stack.flags}")


@click.command(short_help="Close what waits for a consumer that was removed.")
@for_a_consumer
def retire(stack: Stack, consumer: str, dry_run: bool, yes: bool) -> None:
    """Give the outcome `skipped` to every event that waits for CONSUMER, which must no longer be deployed.

    \b
    Example:
      sursa-inbox retire old-search
    """
    if stack.catalog.broken or consumer == UNLOADED:
        raise InboxError(
            "Events that wait for a module which does not import cannot be retired. Mend or remove it."
        )
    names = {lane.consumer for lane in Survey(stack.inbox).lanes(consumer)} or {consumer}
    if not (removed := sorted(names - set(stack.catalog.specs))):
        raise InboxError(f"{min(names)} is still deployed. Remove it and run `sam deploy`, or use `pause`.")
    name = removed[0]
    if not (tasks := _backlog(stack, name)):
        others = sorted({lane.consumer for lane in Survey(stack.inbox).lanes()} - set(stack.catalog.specs))
        if others:
            raise InboxError(f"Nothing waits for {name}, but something does for: {', '.join(others)}.")
        say(f"Nothing waits for {name}, or for any other consumer that was removed.")
    elif options.agreed(
        f"Close {_events(tasks)} on {count(len(tasks), 'object')} as skipped by {name}.",
        yes=yes,
        dry_run=dry_run,
    ):
        stack.inbox.pauses.resume(name)  # or a later consumer of this name would start out paused
        stack.inbox.breakers.close(name)
        run_job(
            stack, Action.RETIRE, name, [Task(task.partition) for task in tasks], RETIRE_RATE, detach=False
        )


def _backlog(stack: Stack, name: str) -> list[Task]:
    tasks = []
    with progress() as show:
        for lane in Survey(stack.inbox).lanes(name):
            if lane.consumer == name:
                tasks.append(
                    Task(lane.partition, weight=stack.inbox.history.count_waiting(lane.partition, name))
                )
                show(f"Counting: {count(len(tasks), 'lane')}")
    return sorted(tasks, key=lambda task: task.partition)


def _events(tasks: list[Task]) -> str:
    return count(sum(task.weight for task in tasks), "event")
