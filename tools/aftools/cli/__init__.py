"""The `afcore` command: its commands, their options and their printing."""

from aftools.cli.application import main

__all__ = ["main"]
