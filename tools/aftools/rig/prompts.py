"""Asking a person to do what the bench has no motor for."""

import sys
from collections.abc import Callable

from afcore.errors import DeviceError

Operator = Callable[[str], None]
"""Takes an instruction, and returns once it has been carried out."""


def ask_at_terminal(instruction: str) -> None:
    """Prompt on standard error, so that standard output holds only results."""
    print(f"{instruction}, then press Enter: ", end="", file=sys.stderr, flush=True)
    try:
        answered = sys.stdin.readline()
    except OSError:
        answered = ""
    if not (answered and sys.stdin.isatty()):
        print(file=sys.stderr)
    if not answered:
        raise DeviceError("this bench needs an operator, but standard input is closed")
