"""The demo's debounce, timer and steps, with waits of seconds. Each writes down what it did."""

import os
from pathlib import Path

from sursa_inbox import Consumer, Context, Event

rag = Consumer("rag", late="skip")
desk = Consumer("desk", late="deliver")
pipeline = Consumer("pipeline", late="skip")


def note(what: str, event: Event) -> None:
    with Path(os.environ["DEMO_JOURNAL"] + "-waiting").open("a") as journal:
        print(what, event.id, file=journal)


@rag.on("card.updated", debounce="2s", unless="card.archived")
def embed(event: Event, context: Context) -> None:
    note("embed", event)


@desk.after("question.unanswered", wait="3s", unless="question.answered")
def page(event: Event, context: Context) -> None:
    note("page", event)


@pipeline.on("announcement.read")
def localize(event: Event, context: Context) -> None:
    context.step("translate", note, "translate", event)
    note("notify", event)
    if context.attempt == 1:
        raise ConnectionError("the chat service is restarting")
