"""What every lens that is set by a code shares: limits, bounded retries and a soft park."""

from collections.abc import Callable
from contextlib import suppress

from afcore.devices import Lens
from afcore.errors import DeviceError
from afdrivers.faults import FaultLog
from afdrivers.lenses.scale import CodeScale

WRITE_ERRORS = (OSError, DeviceError)

_RETRY_WAITS_S = (0.0, 0.002, 0.02, 0.08)  # together, longer than a camera supply takes to rise


class CodedLens(Lens):
    """A subclass writes one code, and says how to wake, check and park its device."""

    def __init__(
        self,
        scale: CodeScale,
        start: float,
        code: int,
        hold: bool,
        faults: FaultLog | None,
        sleep: Callable[[float], None],
    ) -> None:
        self.scale = scale
        self.faults = faults or FaultLog()
        self._position, self._code = scale.clamp(start), code
        self._hold, self._sleep = hold, sleep
        self._is_open = True
        try:
            self._with_retries(self._wake)
        except BaseException:
            self.close()
            raise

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
        if code != self._code:
            self._with_retries(lambda: self._set(code), self._recover)
        self._position = dioptres

    def refresh(self) -> None:
        """Restore the lens if its supply dropped, which it does not report. Call now and then."""
        if self._is_open:
            self._with_retries(self._restore_if_reset, self._recover)

    def close(self) -> None:
        was_open, self._is_open = self._is_open, False
        if was_open and not self._hold:
            with suppress(DeviceError):  # a lens that has lost power is parked already
                self._with_retries(self._park)

    def _restore_if_reset(self) -> None:
        if self._was_reset():
            self.faults.note("lens reset", "the lens lost its settings, which were restored")
            self._recover()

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
                    raise self._explain(error) from error
                self._sleep(wait_s)
            else:
                if attempt:
                    self.faults.note("lens retry", "the lens answered only after a retry")
                return

    def _ramp(self, target: int, step: int, step_s: float) -> None:
        """Creep to `target`, so that the lens does not strike its end stop."""
        while True:
            self._set(min(max(target, self._code - step), self._code + step))
            if self._code == target:
                return
            self._sleep(step_s)

    def _set(self, code: int) -> None:
        self._write(code)
        self._code = code

    def _write(self, code: int) -> None:
        raise NotImplementedError

    def _wake(self) -> None:
        """Take control, and go from `_code` to `position`."""
        raise NotImplementedError

    def _recover(self) -> None:
        self._wake()

    def _was_reset(self) -> bool:
        raise NotImplementedError

    def _park(self) -> None:
        raise NotImplementedError

    def _explain(self, error: Exception) -> DeviceError:
        raise NotImplementedError
