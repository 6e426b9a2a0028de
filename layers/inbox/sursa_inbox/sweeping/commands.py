"""Leaving an operator's command on a lane, for the processor to carry out."""

from sursa_inbox.model.lanes.command import Command
from sursa_inbox.storage.lanes import Lanes


def leave_command(lanes: Lanes, partition: str, consumer: str, command: Command) -> None:
    """This makes the lane due, so the command is carried out even if no wake-up is sent."""
    lanes.change(lanes.get(partition, consumer), lambda lane: lane.commanded(command))
