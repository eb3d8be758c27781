"""Drivers for made-up hardware: a coil chip, a servo lens and a camera."""

from acme import sdk
from afcore import Camera, CameraProfile, DeviceError, Frame
from afdrivers import CodedLens, CoilChip, Write

AC1234 = CoilChip(
    name="ac1234",
    max_code=4095,
    position_register=0x10,
    shift=4,
    setting_registers=(0x01,),
    power_up_s=0.002,
    wake=(Write("01 80", wait_s=0.001),),
    sleep=(Write("01 00"),),
    ramp_codes=64,
)


class Servo(CodedLens):
    """A hobby servo that turns a focus ring. A code is a pulse width in microseconds."""

    codes = (1000, 2000)
    rest_code = 1000

    def __init__(self, profile: CameraProfile, port: str = "A", *, hold: bool = False) -> None:
        self._link = sdk.open_servo(port)
        super().__init__(profile, hold=hold)

    def write_code(self, code: int) -> None:
        self._link.set_pulse_us(code)

    def release(self) -> None:
        self._link.close()


class BenchCamera(Camera):
    """10-bit grey frames."""

    profile = CameraProfile(name="Acme bench camera", black_level=64, white_level=1023)

    def __init__(self) -> None:
        self._stream: sdk.Stream | None = sdk.Stream()

    def read(self, timeout_s: float = 1.0) -> Frame:
        if self._stream is None:
            raise DeviceError("the camera is closed")
        number, timestamp_ns, pixels = self._stream.grab()
        return Frame(number, timestamp_ns, image=pixels)

    def clock_ns(self) -> int:
        return sdk.now_ns()

    def close(self) -> None:
        self._stream = None
