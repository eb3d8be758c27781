"""Saving a plot as a file of its own."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from afcore.io.atomic import atomic_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")


def write_figure(figure: "Figure", path: Path, inputs: Iterable[Path] = ()) -> None:
    """Write atomically, in the format of the suffix and marked as a result, never over `inputs`."""
    from afcore.io.page import RESULT_MARK
    from afcore.io.picture_formats import SOFTWARE_TAG
    from afcore.io.picture_metadata import Metadata

    options: dict[str, Any] = {}
    if path.suffix.lower() == ".png":
        options["metadata"] = {"Software": RESULT_MARK}
    elif path.suffix.lower() in (".jpg", ".jpeg"):
        exif = Metadata({SOFTWARE_TAG: RESULT_MARK}).exif(figure.canvas.get_width_height()[::-1])
        options["pil_kwargs"] = {"exif": b"Exif\0\0" + exif}
    with atomic_path(path, inputs) as temporary:
        figure.savefig(temporary, **options)
