"""Saving a plot as a file of its own."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from afcore.errors import InputError
from afcore.io.atomic import atomic_path
from aftools.common.options import check_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")


def check_figure_path(path: Path) -> None:
    """Refuse, before the work, a place or a format that cannot be written."""
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"cannot write {path}: name it {', '.join(_SUFFIXES)}")
    check_output(path)


def write_figure(figure: "Figure", path: Path, inputs: Iterable[Path] = ()) -> None:
    """Write atomically, in the format of the suffix, and never over `inputs`."""
    with atomic_path(path, inputs) as temporary:
        figure.savefig(temporary)
