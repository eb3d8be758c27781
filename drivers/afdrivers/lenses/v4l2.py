"""The V4L2 focus control, of a kernel lens driver or of a webcam."""

import errno
import time
from collections.abc import Callable

from afcore.errors import DeviceError
from afcore.profile import CameraProfile
from afdrivers.faults import FaultLog
from afdrivers.host import Node, device_errors, explain
from afdrivers.lenses.chips import known_chip
from afdrivers.lenses.coded import CodedLens
from afdrivers.lenses.scale import START_DIOPTRES
from afdrivers.v4l2.controls import ControlId, get_control, query_control, set_control

# What uvcvideo and the coil drivers mean by these, on a control.
_AUTO_IS_ON = "the camera refuses it, as it does while its own autofocus is on"
_REFUSALS = {errno.EBUSY: "it stays busy", errno.EILSEQ: _AUTO_IS_ON, errno.EACCES: _AUTO_IS_ON}


class V4l2Lens(CodedLens):
    """Turns a webcam's own autofocus off, and back on when it parks.

    Whoever opened the node closes it. A kernel driver powers its lens only while the node is open,
    so there `hold` lasts no longer than that.
    """

    def __init__(
        self,
        node: Node,
        profile: CameraProfile,
        *,
        start: float = START_DIOPTRES,
        hold: bool = False,
        faults: FaultLog | None = None,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._node = node
        with device_errors(f"read the focus control of {node.path}"):
            codes = query_control(node, ControlId.FOCUS_ABSOLUTE)
            if codes is None:
                raise DeviceError(f"{node.path} has no focus control; its lens may be fixed")
            self._has_auto = query_control(node, ControlId.FOCUS_AUTO) is not None
            self._was_auto = self._is_auto()
            # A webcam may refuse to say where its lens is while it focuses by itself.
            code = codes.lowest if self._was_auto else get_control(node, ControlId.FOCUS_ABSOLUTE)
        self.codes, self.first_code = codes, code
        self._chip = chip = None if self._has_auto else known_chip(profile.lens_chip)
        if chip:
            self.rest_code = codes.nearest(chip.rest_code)
            self.ramp_codes, self.ramp_step_s = chip.ramp_codes, chip.ramp_step_s
        super().__init__(profile, start=start, hold=hold, faults=faults, sleep=sleep)

    def write_code(self, code: int) -> None:
        set_control(self._node, ControlId.FOCUS_ABSOLUTE, code)

    def wake(self) -> None:
        if self._has_auto:
            set_control(self._node, ControlId.FOCUS_AUTO, 0)
        super().wake()

    def recover(self) -> None:
        self.wake()  # the kernel's driver restores its own last code

    def was_reset(self) -> bool:
        # A webcam may report where its motor is, so only its switch can be trusted.
        if self._has_auto:
            return self._is_auto()
        return get_control(self._node, ControlId.FOCUS_ABSOLUTE) != self.code

    def park(self) -> None:
        self.ramp_to(self.rest_code if self._chip else self.scale.code(self.limits[0]))
        if self._was_auto:
            set_control(self._node, ControlId.FOCUS_AUTO, 1)

    def explain(self, error: Exception) -> DeviceError:
        doing = f"move the lens at {self._node.path}"
        if isinstance(error, OSError) and error.errno in _REFUSALS:
            return DeviceError(f"cannot {doing}: {_REFUSALS[error.errno or 0]}")
        return explain(error, doing) if isinstance(error, OSError) else DeviceError(str(error))

    def _is_auto(self) -> bool:
        return self._has_auto and bool(get_control(self._node, ControlId.FOCUS_AUTO))
