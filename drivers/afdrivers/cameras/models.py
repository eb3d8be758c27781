"""The sensors that report a phase grid."""

from typing import NamedTuple


class SensorModel(NamedTuple):
    """A sensor module, by the name that its kernel driver gives it."""

    profile: str
    cell_um: float
    """The pitch of its unbinned pixels."""
    binning: int
    """Of the mode below. Its phase is taken to be in those binned pixels."""
    mode: tuple[int, int]
    """The whole field at 30 frames a second or more."""


_IMX708 = SensorModel("camera-module-3", 1.4, 2, (2304, 1296))
_IMX708_WIDE = _IMX708._replace(profile="camera-module-3-wide")

SENSOR_MODELS = {
    "imx708": _IMX708,
    "imx708_noir": _IMX708,
    "imx708_wide": _IMX708_WIDE,
    "imx708_wide_noir": _IMX708_WIDE,
    "imx519": SensorModel("arducam-imx519", 1.22, 2, (2328, 1748)),
    "arducam_64mp": SensorModel("arducam-64mp", 0.8, 4, (2312, 1736)),
}
