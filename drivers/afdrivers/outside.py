"""Finding lenses, chips and cameras that other packages provide.

Each is named by an entry point or as `module:name`. A further `:ARGUMENT`, such as a port, is
passed on as text.
"""

import inspect
import re
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any, NamedTuple

from afcore.errors import AfcoreError, DeviceError, InputError

LENSES, CHIPS, CAMERAS = "afcore.lenses", "afcore.chips", "afcore.cameras"
"""The entry-point groups."""

_MODULE_AND_NAME = re.compile(r"((?:[^\W\d]\w*\.)*[^\W\d]\w*):([^\W\d]\w*)(?::(.*))?", re.DOTALL)


class Found(NamedTuple):
    """What a name stands for."""

    name: str
    target: Any
    argument: str | None = None

    def make(self, needs: tuple[str, ...], *given: Any, **offered: Any) -> Any:
        """Call it with `given`, the argument, and those of `offered` that it names.

        The device that it makes must have every attribute in `needs`.
        """
        given += () if self.argument is None else (self.argument,)
        try:
            signature = inspect.signature(self.target)
            taken = {key: value for key, value in offered.items() if key in signature.parameters}
            signature.bind(*given, **taken)
        except (TypeError, ValueError) as error:
            hint = f"; give it as {self.name}:ARGUMENT" * ("missing" in str(error))
            raise InputError(f"cannot open {self.name}: {error}{hint}") from None
        try:
            device = self.target(*given, **taken)
        except OSError as error:
            raise DeviceError(f"cannot open {self.name}: {error}") from error
        if missing := [name for name in needs if not hasattr(device, name)]:
            close: Callable[[], None] = getattr(device, "close", lambda: None)
            close()
            raise InputError(f"{self.name} lacks {', '.join(missing)}; see docs/drivers.md")
        return device


def installed(group: str) -> list[str]:
    """The names of a group's entry points."""
    return sorted(entry_points(group=group).names)


def also_installed(group: str) -> str:
    """The other ways to name one, to end a list of the built-in names."""
    return ", ".join([*installed(group), "MODULE:NAME"])


def find(group: str, text: str) -> Found | None:
    """What `text` names, or None if it is neither an entry point nor of the form `module:name`."""
    name, _, argument = text.partition(":")
    point = next(iter(entry_points(group=group, name=name)), None)
    parts = _MODULE_AND_NAME.fullmatch(text)
    # A file may name the driver, and must not be able to call the likes of `os:system`.
    if parts and parts[1].partition(".")[0] not in sys.stdlib_module_names:
        full_name = f"{parts[1]}:{parts[2]}"
        try:
            target = _load(full_name, lambda: getattr(import_module(parts[1]), parts[2]))
            return Found(full_name, target, parts[3])
        except InputError:
            if point is None:
                raise
    return None if point is None else Found(name, _load(name, point.load), argument or None)


def _load(name: str, load: Callable[[], Any]) -> Any:
    try:
        return load()
    except AfcoreError:
        raise
    except ModuleNotFoundError as error:
        advice = "install it, or put its folder on PYTHONPATH"
        raise InputError(f"cannot load {name}: {error}; {advice}") from error
    except Exception as error:  # importing runs the other package's code
        raise InputError(f"cannot load {name}: {type(error).__name__}: {error}") from error
