from sursa_inbox import Consumer, Context, Event, GiveUp

gives_up = Consumer("gives-up", late="deliver")


@gives_up.on("broken.*")
def refuse(event: Event, context: Context) -> None:
    raise GiveUp("never")
