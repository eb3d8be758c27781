"""A capture buffer as arrays to measure, or as a picture to look at."""

from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from afcore.errors import DeviceError, InputError
from afcore.frame import DISPLAY_GAMMA, Pixels
from afdrivers.pixels.encodings import ENCODINGS, Raster

Bytes = NDArray[np.uint8]

_LEAST_PACKED_PX = 16
_MOST_WHITE_BALANCE = 4.0


class Layout(StrEnum):
    """How a buffer holds dual-pixel views. The left view comes first."""

    SINGLE = "single"
    SIDE_BY_SIDE = "side-by-side"
    INTERLEAVED = "interleaved"


class Decoder:
    """Gives views of the buffer itself, except for packed pixels and JPEG."""

    def __init__(self, raster: Raster, layout: Layout = Layout.SINGLE) -> None:
        self.raster, self.encoding = raster, ENCODINGS[raster.pixel_format]
        self._layout = layout
        self._unpacked: dict[tuple[int, int], NDArray[np.uint16]] = {}
        encoding = self.encoding
        multiple = (1 if layout is Layout.SINGLE else 2) * (2 if encoding.bayer else 1)
        if raster.width % multiple:
            raise InputError(f"{layout} {raster.pixel_format} cannot be {raster.width} pixels wide")
        self._padded_width = max(-(-raster.width // 4) * 4, _LEAST_PACKED_PX)
        row_bytes = raster.width * encoding.step
        if encoding.packed:
            row_bytes = self._padded_width * encoding.bits // 8
        self._rows = raster.height * (3 if raster.pixel_format.startswith("NV") else 2) // 2
        self.least_bytes = 1 if encoding.colour == "JPEG" else self._rows * raster.stride
        if encoding.colour != "JPEG" and raster.stride < row_bytes:
            raise DeviceError(f"the driver's rows are too short for {raster}")

    @property
    def view_shape(self) -> tuple[int, int]:
        """Rows and columns of each view."""
        step = 2 if self.encoding.bayer else 1
        across = 1 if self._layout is Layout.SINGLE else 2
        return self.raster.height // step, self.raster.width // (step * across)

    def views(self, data: Bytes) -> list[Pixels]:
        """One view or two; of a Bayer mosaic, one green in four. A broken JPEG has none."""
        bayer = self.encoding.bayer
        ten_bit_bayer = self.encoding.packed and self.encoding.bits == 10 and bayer
        if ten_bit_bayer and self._layout is not Layout.INTERLEAVED:  # half the work
            return self._split(self._unpack(data, 2, green_from=ten_bit_bayer.index("G")))
        samples = self._samples(data, row_step=2 if bayer else 1)
        if samples is None:
            return []
        return [view[:, bayer.index("G") :: 2] if bayer else view for view in self._split(samples)]

    def picture(self, data: Bytes, black_level: float, white_level: float | None) -> Bytes:
        """8-bit RGB or grey. Raw data gets a grey-world white balance and a gamma, nothing more."""
        import cv2

        colour, (_, width, _, stride) = self.encoding.colour, self.raster
        if colour == "JPEG":
            return np.ascontiguousarray(np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))[..., ::-1])
        if colour:
            step = self.encoding.step
            rows = np.ndarray((self._rows, width, step), "u1", data, strides=(stride, step, 1))
            return np.asarray(cv2.cvtColor(rows, getattr(cv2, colour)), np.uint8)

        samples = self._samples(data, row_step=1)
        assert samples is not None
        linear: Any = np.mean(self._split(samples), axis=0, dtype=np.float32)
        if bayer := self.encoding.bayer:
            # OpenCV names a mosaic by the second row's second and third sites.
            conversion = getattr(cv2, f"COLOR_Bayer{bayer[3]}{bayer[2]}2RGB")
            linear = cv2.cvtColor(linear.astype(np.uint16), conversion).astype(np.float32)
        white_level = white_level or 2**self.encoding.bits - 1
        linear = np.maximum(linear - black_level, 0) / (white_level - black_level)
        if bayer:
            means = linear.mean(axis=(0, 1), dtype=np.float64) + 1e-9
            linear *= np.minimum(means[1] / means, _MOST_WHITE_BALANCE).astype(np.float32)
        return np.asarray(np.rint(255 * np.minimum(linear, 1) ** (1 / DISPLAY_GAMMA)), np.uint8)

    def _split(self, samples: Pixels) -> list[Pixels]:
        if self._layout is Layout.SIDE_BY_SIDE:
            return [samples[:, : samples.shape[1] // 2], samples[:, samples.shape[1] // 2 :]]
        if self._layout is Layout.INTERLEAVED:
            return [samples[:, 0::2], samples[:, 1::2]]
        return [samples]

    def _samples(self, data: Bytes, row_step: int) -> Pixels | None:
        encoding, (_, width, height, stride) = self.encoding, self.raster
        rows = height // row_step
        if encoding.colour == "JPEG":
            import cv2

            decoded = cv2.imdecode(data, cv2.IMREAD_GRAYSCALE)
            return decoded if decoded is not None and decoded.shape == (height, width) else None
        if not encoding.packed:
            dtype = "u1" if encoding.bits == 8 else "<u2"
            strides = (stride * row_step, encoding.step)
            return np.ndarray((rows, width), dtype, data, encoding.first, strides)
        return self._unpack(data, row_step)

    def _unpack(self, data: Bytes, row_step: int, green_from: int | None = None) -> Pixels:
        from afdrivers.pixels.unpack import unpack, unpack_alternate

        if data.size < self.least_bytes:  # the kernels check no bounds
            raise DeviceError(f"{data.size} bytes are too few for {self.raster}")
        (_, width, height, stride), data = self.raster, np.ascontiguousarray(data)
        column_step = 1 if green_from is None else 2
        shape = (height // row_step, self._padded_width // column_step)
        if (out := self._unpacked.get(shape)) is None:
            out = self._unpacked[shape] = np.empty(shape, np.uint16)
        if green_from is None:
            unpack(data, stride * row_step, self.encoding.bits, out)
        else:
            unpack_alternate(data, stride * row_step, green_from, out)
        return out[:, : width // column_step]
