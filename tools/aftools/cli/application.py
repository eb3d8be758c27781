"""The `afcore` command: finds the commands, and turns errors into one line and an exit status."""

import io
import pkgutil
import signal
import sys
from importlib import import_module

import typer

from afcore.errors import AfcoreError
from aftools.cli import commands
from aftools.cli.groups import expand_groups

BAD_INPUT = 2

app = typer.Typer(
    help="Autofocus and capture for camera boards.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

# Each module of `commands` holds a function, or a group of them, of its own name.
# A trailing underscore allows a keyword.
for module in pkgutil.iter_modules(commands.__path__):
    command = getattr(import_module(f"aftools.cli.commands.{module.name}"), module.name)
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=module.name, no_args_is_help=True)
    else:
        app.command(module.name.removesuffix("_"))(expand_groups(command))


def main() -> None:
    """Run the command line."""
    # Unwind on a polite kill too, so that stages stop and lenses park.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # file names need not be valid text
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except MemoryError:
        print("afcore: this job needs more memory than there is", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except (AfcoreError, OSError) as error:
        print(f"afcore: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
