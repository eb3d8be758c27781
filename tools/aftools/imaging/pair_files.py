"""What `depth`, `bokeh`, `deblur` and `dereflect` share: reading a pair and writing a result."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from afcore.errors import InputError
from afcore.io.outputs import check_outputs
from aftools.common.options import print_notes, profile_with

if TYPE_CHECKING:
    from afcore.imaging.pair import DualPixelPair
    from afcore.imaging.planes import Plane
    from afcore.io.stack import Views


FLOAT_SUFFIXES = (".tif", ".tiff", ".exr", ".npy")


@dataclass(frozen=True)
class PairFiles:
    """A pair on disk, and what the command line says about it."""

    left: Path
    right: Path
    flat: tuple[Path, Path] | None = None
    profile: str | None = None
    split: str | None = None
    black_level: float | None = None
    white_level: float | None = None
    gamma: float | None = None

    @property
    def paths(self) -> list[Path]:
        """Every picture that is read."""
        return [self.left, self.right, *(self.flat or ())]

    def check_outputs(self, *outputs: Path | None, other_inputs: Iterable[Path] = ()) -> None:
        """Refuse names that cannot be written, or would lose a file, before the work."""
        from afcore.io.pictures import check_format

        for path in filter(None, outputs):
            check_format(path, "float32" if holds_floats(path) else "uint8")
        check_outputs(*outputs, inputs=[*self.paths, self.profile, *other_inputs])

    def read(self, others: Sequence["Views"] = ()) -> "DualPixelPair":
        """The pair. Unless `split` is given, it and any `others` say which way they shift."""
        from afcore.imaging.pair import DualPixelPair, check_size
        from afcore.io.pictures import declared_gamma, list_pages, read_pair, to_grey
        from aftools.common.profile_checks import evident_split, fit_to_views

        camera = profile_with(self.profile, split=self.split and self.split.lower())
        for path in self.paths:
            check_size(str(path), list_pages(path)[0].shape)
        left, right = read_pair(self.left, self.right)
        flat = read_pair(*self.flat) if self.flat else None
        notes: list[str] = []
        camera = fit_to_views(camera, left.shape, notes)
        black_level = camera.black_level if self.black_level is None else self.black_level
        declared = None if black_level else declared_gamma(list_pages(self.left)[0], left)
        prepared = partial(
            DualPixelPair,
            black_level=self.black_level,
            white_level=self.white_level,
            gamma=declared if self.gamma is None else self.gamma,
            flat=flat,
        )
        pair = prepared(left, right, camera)
        if not pair.knows_gamma:
            notes.append(
                f"{self.left} does not say whether its 16 bits are linear, so the values are used "
                "as they are; give --gamma 1 if so, or --gamma 2.2 for a processed picture"
            )
        if any(_is_partly_transparent(path) for path in (self.left, self.right)):
            notes.append("the views' alpha is ignored, so transparent parts count as picture")
        print_notes(notes)
        if self.split:
            return pair
        split = evident_split([(to_grey(left), to_grey(right)), *others], pair.profile)
        if split == camera.split:
            return pair
        if self.profile:  # its gain and maps would not hold for turned pictures
            raise InputError(
                f"the views shift along a {split} split, but the profile's is {camera.split}; "
                "turn them back, or give --split"
            )
        print_notes([f"the views shift along a {split} split, so that is used"])
        return prepared(left, right, camera, split=split)

    def write_light(self, path: Path, pair: "DualPixelPair", light: "Plane") -> None:
        """Save upright linear light: as it is in a float format, otherwise for looking at."""
        from afcore.io.pictures import write_picture

        pixels = light if holds_floats(path) else pair.displayed(light)
        write_picture(path, pixels, inputs=self.paths, is_result=True)


def holds_floats(path: Path) -> bool:
    """Whether the name asks for values rather than a picture to look at."""
    return path.suffix.lower() in FLOAT_SUFFIXES


def _is_partly_transparent(path: Path) -> bool:
    from afcore.io.pictures import list_pages, opaque, read_picture

    if not list_pages(path)[0].has_alpha:
        return False
    pixels = read_picture(path, alpha=True)
    return bool(pixels[..., -1].min() < opaque(pixels))
