"""What every lens that is set by a code shares: limits, bounded retries and a soft park."""

import time
from collections.abc import Callable
from contextlib import suppress

from afcore.devices import Lens
from afcore.errors import DeviceError
from afcore.profile import CameraProfile
from afdrivers.faults import FaultLog
from afdrivers.lenses.scale import START_DIOPTRES, CodeScale

WRITE_ERRORS = (OSError, DeviceError)

_RETRY_WAITS_S = (0.0, 0.002, 0.02, 0.08)  # together, longer than a camera supply takes to rise


class CodedLens(Lens):
    """A subclass gives `codes` and `write_code`, and opens its device before it calls `__init__`.

    The profile's `code_map` turns dioptres into codes. The lens goes to `start` as it opens, and
    parks as it closes unless `hold` is set. Any method may raise OSError, and is then tried again.
    """

    codes: tuple[int, int] | tuple[int, int, int] = (0, 1023)
    """The lowest, the highest and, if it is not 1, the step."""
    rest_code = 0
    """Where the lens is without power, and where it parks."""
    first_code: int | None = None
    """Where it is as it opens, if not at rest."""
    ramp_codes: int | None = None
    """Waking and parking go in steps of this many, `ramp_step_s` apart. None goes at once."""
    ramp_step_s = 0.001

    def __init__(
        self,
        profile: CameraProfile,
        *,
        start: float = START_DIOPTRES,
        hold: bool = False,
        faults: FaultLog | None = None,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self.faults, self.sleep, self._hold = faults or FaultLog(), sleep, hold
        self.code = self.rest_code if self.first_code is None else self.first_code
        """The last one written."""
        self._is_open, self._is_released = False, False
        try:
            self.scale = CodeScale(profile, *self.codes)
            self._position, self._is_open = self.scale.clamp(start), True
            self._with_retries(self.wake)
        except BaseException:
            self.close()
            raise

    def write_code(self, code: int) -> None:
        """Send one code to the device."""
        raise NotImplementedError

    def wake(self) -> None:
        """Take control of the device. An override sets it up, and then calls this."""
        self.ramp_to(self.scale.code(self.position))

    def park(self) -> None:
        """Leave the lens safe. An override calls this, and then powers the device down."""
        self.ramp_to(self.rest_code)

    def release(self) -> None:
        """Let go of the device's port. Called once, whether or not the lens was parked."""

    def was_reset(self) -> bool:
        """Whether the device has lost its settings. Asked about once a second."""
        return False

    def recover(self) -> None:
        """Start again after the supply has dropped."""
        self.code = self.rest_code
        self.wake()

    def explain(self, error: Exception) -> DeviceError:
        """What to raise once the retries are spent."""
        return DeviceError(f"the lens does not answer ({error})")

    @property
    def limits(self) -> tuple[float, float]:
        return self.scale.limits

    @property
    def position(self) -> float:
        return self._position

    def move(self, dioptres: float) -> None:
        if not self._is_open:
            raise DeviceError("the lens is closed")
        dioptres = self.scale.clamp(dioptres)
        code = self.scale.code(dioptres)
        if code != self.code:
            self._with_retries(lambda: self._set(code), self.recover)
        self._position = dioptres

    def refresh(self) -> None:
        """Restore the lens if its supply dropped, which it does not report. Call now and then."""
        if self._is_open:
            self._with_retries(self._restore_if_reset, self.recover)

    def close(self) -> None:
        was_open, self._is_open = self._is_open, False
        try:
            if was_open and not self._hold:
                with suppress(DeviceError):  # a lens that has lost power is parked already
                    self._with_retries(self.park)
        finally:
            if not self._is_released:
                self._is_released = True
                self.release()

    def ramp_to(self, code: int) -> None:
        """Creep there, so that the lens does not strike its end stop."""
        step = self.ramp_codes or abs(code - self.code)
        while True:
            self._set(min(max(code, self.code - step), self.code + step))
            if self.code == code:
                return
            self.sleep(self.ramp_step_s)

    def _restore_if_reset(self) -> None:
        if self.was_reset():
            self.faults.note("lens reset", "the lens lost its settings, which were restored")
            self.recover()

    def _with_retries(
        self, action: Callable[[], None], recover: Callable[[], None] | None = None
    ) -> None:
        for attempt, wait_s in enumerate((*_RETRY_WAITS_S, None)):
            try:
                if recover and attempt > 1:  # more than a glitch, so the supply may have dropped
                    recover()
                action()
            except WRITE_ERRORS as error:
                if wait_s is None:
                    raise self.explain(error) from error
                self.sleep(wait_s)
            else:
                if attempt:
                    self.faults.note("lens retry", "the lens answered only after a retry")
                return

    def _set(self, code: int) -> None:
        self.write_code(code)
        self.code = code
