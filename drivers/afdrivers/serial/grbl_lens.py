"""One axis of a GRBL 1.1 controller as the focus drive, as on a microscope or a macro rail."""

import time
from contextlib import suppress

from afcore.checks import check_number
from afcore.errors import DeviceError, InputError
from afcore.profile import CameraProfile
from afdrivers.lenses.scale import START_DIOPTRES, CodeScale
from afdrivers.serial.grbl_homing import can_home, find_origin
from afdrivers.serial.grbl_link import POLL_S, GrblLink, axis_number
from afdrivers.serial.lens import SerialLens
from afdrivers.serial.port import BAUD, SerialPort

_UM_PER_MM = 1000
_MOST_UM = 10**7
_CANCEL_JOG = b"\x85"


class GrblLens(SerialLens):
    """Codes in the profile's `code_map` are micrometres, in machine coordinates.

    By default it homes as it opens if the controller is set up for that. Otherwise 0 is where the
    axis stands as the port opens: it starts there, and parks there.
    """

    def __init__(
        self,
        port: str,
        profile: CameraProfile,
        *,
        axis: str = "Z",
        feed_mm_min: float = 300.0,
        homing: bool | None = None,
        start: float = START_DIOPTRES,
        hold: bool = False,
        baud: int = BAUD,
        timeout_s: float = 3.0,
        boot_s: float = 2.5,
    ) -> None:
        if profile.code_map is None:
            raise InputError("a GRBL focus drive needs a code_map in the profile, in micrometres")
        self.scale = CodeScale(profile, -_MOST_UM, _MOST_UM)
        self._axis = axis_number(axis)
        self._speed_mm_s = check_number("feed_mm_min", feed_mm_min, 1, 1e5) / 60
        low_um, high_um = sorted(map(self.scale.code, self.limits))
        self._travel_mm = (low_um / _UM_PER_MM, high_um / _UM_PER_MM)
        super().__init__(SerialPort(port, "focus drive", baud), hold, timeout_s)
        with self._port.closed_on_failure():
            self._link = GrblLink(self._port, timeout_s, boot_s)
            self._is_homed = can_home(self._link) if homing is None else homing
            if not (self._is_homed or low_um <= 0 <= high_um):
                raise InputError(
                    "a focus drive that does not home starts at 0: include 0 in code_map"
                )
            self._origin_mm = find_origin(self._link, self._axis, self._travel_mm, self._is_homed)
            self._goal_mm = self._here_mm()
            self.move(start if self._is_homed else self.scale.dioptres(0))
            self.wait()

    def wait(self) -> None:
        """Return once the axis is still. It is stopped if this fails or is interrupted."""
        try:
            distance_mm = self._goal_mm - self._here_mm()
            expected_s = self._link.move_time_s(self._axis, distance_mm, self._speed_mm_s)
            deadline_s = time.monotonic() + 1.5 * expected_s + self._timeout_s
            while (state := self._link.status().state) != "Idle":
                if state != "Jog" or time.monotonic() > deadline_s:
                    raise DeviceError(f"{self._port.name} did not arrive; its state is {state}")
                time.sleep(POLL_S / 4)
        except BaseException:
            self._stop()
            raise

    def close(self) -> None:
        self._stop()  # even with `hold`, nothing may be left running
        super().close()

    def _send_code(self, code: int) -> None:
        self._link.check_position()
        # A new jog would wait behind the one under way. This brakes, and keeps the position.
        self._port.write(_CANCEL_JOG)
        self._goal_mm = code / _UM_PER_MM
        self._link.start_jog(self._axis, self._goal_mm + self._origin_mm, self._speed_mm_s)

    def _park(self) -> None:
        if not self._is_homed:
            self._send_code(0)
            self.wait()

    def _stop(self) -> None:
        with suppress(DeviceError):
            self._port.write(_CANCEL_JOG)

    def _here_mm(self) -> float:
        return self._link.status().machine_mm[self._axis] - self._origin_mm
