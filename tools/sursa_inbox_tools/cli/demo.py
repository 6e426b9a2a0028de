"""`sursa-inbox demo`."""

import click


@click.command()
def demo() -> None:
    """Play duplicates, a forgery, a late event, a failure, an outage, a rate limit, a batch and an audit.

    It runs the real code on stand-ins for AWS, with no AWS account and no Docker, and fails if a handler saw
    what it should not have.
    """
    from sursa_inbox_tools.demo.story import play

    play(click.echo)
