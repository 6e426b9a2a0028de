"""`sursa-inbox demo`."""

import click


@click.command(short_help="Play a short story on a local stack, and check how it ends.")
def demo() -> None:
    """Play duplicates, a forgery, a late event and a failing handler through the real code, on moto.

    It needs no AWS account and no Docker, and exits non-zero if a handler saw anything it should not have.
    """
    from sursa_inbox_tools.demo.story import play

    play(click.echo)
