"""What `depth`, `bokeh`, `deblur` and `dereflect` share: reading a pair and writing a result."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from afcore.errors import InputError
from aftools.common.options import check_output, print_notes, profile_with
from aftools.common.output_checks import check_spares

if TYPE_CHECKING:
    from afcore.imaging.pair import DualPixelPair
    from afcore.imaging.planes import Plane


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

        inputs = [path for path in (*self.paths, *other_inputs) if path.exists()]
        named = [path for path in outputs if path]
        for path in named:
            check_output(path)
            check_format(path, "float32" if holds_floats(path) else "uint8")
            check_spares(path, inputs)
        if len({path.resolve() for path in named}) < len(named):
            raise InputError("two outputs have the same name")

    def read(self) -> "DualPixelPair":
        """The pair. Unless `split` is given, the views are asked which way they shift."""
        from afcore.imaging.pair import DualPixelPair, check_size
        from afcore.io.pictures import list_pages, read_pair, to_grey
        from aftools.common.profile_checks import evident_split

        camera = profile_with(self.profile, split=self.split and self.split.lower())
        for path in self.paths:
            check_size(str(path), list_pages(path)[0].shape)
        left, right = read_pair(self.left, self.right)
        flat = read_pair(*self.flat) if self.flat else None
        prepared = partial(
            DualPixelPair,
            black_level=self.black_level,
            white_level=self.white_level,
            gamma=self.gamma,
            flat=flat,
        )
        pair = prepared(left, right, camera)
        if self.split:
            return pair
        split = evident_split([(to_grey(left), to_grey(right))], pair.profile)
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
        write_picture(path, pixels, inputs=self.paths)


def holds_floats(path: Path) -> bool:
    """Whether the name asks for values rather than a picture to look at."""
    return path.suffix.lower() in FLOAT_SUFFIXES
