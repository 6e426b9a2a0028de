"""Options that several commands share."""

import click

DEFAULT_PORT = 8787
PORT = click.IntRange(1, 65535)
