"""libcamera's focus controls, carried out by afcore, so that existing programs run unchanged."""

from collections.abc import Mapping
from typing import Any

from afcore.checks import check_count
from afcore.control.decision import Mode
from afcore.window import Window
from afdrivers.picamera.focus import Focus
from afdrivers.picamera.statistics import Rectangle

FOCUS_CONTROLS = frozenset(
    {"AfMode", "AfTrigger", "AfPause", "AfMetering", "AfWindows", "AfRange", "AfSpeed"}
    | {"LensPosition"}
)

_MODES = (Mode.MANUAL, Mode.AUTO, Mode.CONTINUOUS)
_RESUME, _CANCEL, _MACRO = 2, 1, 1
_MACRO_FROM_DIOPTRES = 3.0


class StockControls:
    """`AfSpeed` has no counterpart. Of several `AfWindows`, the box round them all is used."""

    def __init__(self, focus: Focus) -> None:
        self._focus = focus
        self._windows: list[Rectangle] = []
        self._metering = False

    def apply(self, controls: Mapping[str, Any], crop: Rectangle) -> None:
        """Act on the focus controls among `controls`. `crop` is the field of the picture."""
        focus = self._focus
        if "AfMode" in controls:
            mode = _MODES[check_count("AfMode", _number(controls["AfMode"]), 0, len(_MODES) - 1)]
            if mode is not focus.mode:
                focus.set_mode(mode)
                focus.send("resume")  # as in libcamera, a pause ends with its mode
        if "AfRange" in controls:
            far, near = focus.limits  # no range may widen them
            if _number(controls["AfRange"]) == _MACRO and near > _MACRO_FROM_DIOPTRES:
                far = max(far, _MACRO_FROM_DIOPTRES)
            focus.send("set_limits", (far, near))
        if "AfWindows" in controls or "AfMetering" in controls:
            self._windows = list(controls.get("AfWindows", self._windows))
            self._metering = bool(_number(controls.get("AfMetering", self._metering)))
            focus.set_window(_enclosing(self._windows, crop) if self._metering else None)
        if "LensPosition" in controls and _number(controls.get("AfMode", 0)) == 0:
            focus.move_to(controls["LensPosition"])
        if "AfPause" in controls:
            focus.send("resume" if _number(controls["AfPause"]) == _RESUME else "pause")
        if "AfTrigger" in controls:
            if _number(controls["AfTrigger"]) != _CANCEL:
                focus.trigger()
            elif focus.mode is Mode.AUTO:  # libcamera never lets it stop continuous focus
                focus.send("cancel")


def _number(value: Any) -> int:
    """A plain number, or one of libcamera's enumerations."""
    return int(getattr(value, "value", value))


def _enclosing(windows: list[Rectangle], crop: Rectangle) -> Window | None:
    """None, the default, if the windows miss the picture."""
    spans = []
    for axis in (0, 1):
        first = min((window[axis] for window in windows), default=0)
        last = max((window[axis] + window[axis + 2] for window in windows), default=0)
        start, end = (min(max((at - crop[axis]) / crop[axis + 2], 0), 1) for at in (first, last))
        spans.append((start, end - start))
    (x, width), (y, height) = spans
    return Window(x, y, width, height) if width > 0 and height > 0 else None
