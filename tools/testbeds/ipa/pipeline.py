"""The real IPA under qemu, with a simulated Camera Module 3 behind it.

The IPA's own auto-exposure sets the exposure, gain and frame rate, and its lens codes move the VCM.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from buffers import BUFFER_BYTES, CONTRAST_GRIDS, write_embedded, write_statistics

from afdrivers.bridge.installation import find_modules
from afsim import Output, SimulatedModule

PROGRAM = "/usr/local/bin/ipa-pipeline"
AFCORE = (sys.executable, "-m", "aftools")
ISPS = tuple(CONTRAST_GRIDS)

_SENSOR_DELAY_FRAMES = 3
_SCHEDULING_NS = 1_500_000  # a frame reaches the IPA up to this long after its readout


class SensorMode(NamedTuple):
    """One of the IMX708's."""

    width: int
    height: int
    line_pixels: int
    pixel_rate: int
    field: tuple[int, int, int, int]


WHOLE_FIELD = SensorMode(2304, 1296, 7824, 585_600_000, (0, 0, 4608, 2592))
CROPPED = SensorMode(1536, 864, 5216, 566_400_000, (768, 432, 3072, 1728))


def shipped_tuning(isp: str) -> dict[str, Any]:
    """The Camera Module 3's."""
    return dict(json.loads(Path(f"/usr/share/libcamera/ipa/rpi/{isp}/imx708.json").read_text()))


class Pipeline:
    """A process with one IPA module. With `attach`, `afcore attach` runs it with those options."""

    def __init__(self, isp: str, attach: Sequence[object] | None = None) -> None:
        self.isp, self.cameras = isp, 0
        self.folder = tempfile.TemporaryDirectory()
        module = next(path for path in find_modules() if path.name == f"ipa_rpi_{isp}.so")
        command = ["qemu-aarch64", PROGRAM, str(module)]  # static, so LD_PRELOAD is its guest's
        if attach is not None:
            # Simulated time stands still while afcore answers, so no answer is late.
            command = [*AFCORE, "attach", "--deadline", "60000", *map(str, attach), "--", *command]
        pipe, quiet = subprocess.PIPE, os.environ | {"LIBCAMERA_LOG_LEVELS": "*:ERROR"}
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=quiet, text=True)

    def ask(self, *words: object) -> dict[str, float]:
        """Send a line, and return its answer."""
        assert self.process.stdin and self.process.stdout
        print(*words, file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            raise RuntimeError("the IPA's process has ended")
        return {name: float(value) for name, value in (pair.split("=") for pair in line.split())}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()
        self.folder.cleanup()


class Camera:
    """A new instance of the IPA, on `module`, which must have a timeline."""

    def __init__(
        self,
        pipeline: Pipeline,
        module: SimulatedModule,
        tuning: dict[str, Any] | None = None,
        *,
        phase: bool = True,
    ) -> None:
        self.module, self._pipeline = module, pipeline
        module.outputs = Output.CONTRAST | Output.PHASE if phase else Output.CONTRAST
        self._number, pipeline.cameras = pipeline.cameras, pipeline.cameras + 1
        self._files = [Path(pipeline.folder.name, f"{self._number}.{n}") for n in ("json", "bin")]
        self._files[0].write_text(json.dumps(tuning or shipped_tuning(pipeline.isp)))
        self._buffers = np.memmap(self._files[1], np.uint8, "w+", shape=(2, BUFFER_BYTES))
        self._rng = np.random.default_rng(0)
        self._index, self._exposure_end_ns = 0, 10**9
        self._wanted: dict[str, int] = {}
        pipeline.ask(self._number, "open", *self._files)

    def start(self, mode: SensorMode, **controls: Any) -> dict[str, float]:
        """Configure and start. The lens has arrived by the first frame."""
        self._mode, self._line_ns = mode, 1e9 * mode.line_pixels / mode.pixel_rate
        assert self.module.timeline
        readout_us = mode.height * self._line_ns / 1000
        self.module.timeline = replace(self.module.timeline, readout_us=readout_us)
        answer = self._ask("start", *mode[:4], *mode.field, controls=controls)
        self._in_flight = deque([dict(self._wanted)] * _SENSOR_DELAY_FRAMES)
        self._exposure_end_ns += 200_000_000
        return answer

    def frame(self, **controls: Any) -> dict[str, float]:
        """Expose a frame, and complete a request with these controls. Returns its metadata."""
        module, mode = self.module, self._mode
        lines, gain_code, vblank = map(self._in_flight.popleft().get, ("lines", "gain", "vblank"))
        assert lines and gain_code and vblank
        period_ns, readout_ns = (
            round(n * self._line_ns) for n in (mode.height + vblank, mode.height)
        )
        module.frame_rate, module.gain = 1e9 / period_ns, 1024 / (1024 - gain_code)
        module.exposure_us = lines * self._line_ns / 1000
        self._exposure_end_ns += period_ns  # of the middle row
        module.clock.now_ns = self._exposure_end_ns - round(lines * self._line_ns)
        frame = module.expose(self._index, module.clock.now_ns)
        self._index += 1

        registers = {0x013A: 40 << 8, 0x0202: lines, 0x0204: gain_code}
        registers |= {0x0340: mode.height + vblank, 0x0342: mode.line_pixels}
        assert frame.contrast is not None
        write_embedded(self._buffers[0], mode.width, registers, frame.phase)
        write_statistics(self._buffers[1], self._pipeline.isp, module.true_picture, frame.contrast)
        timestamp_ns = self._exposure_end_ns - readout_ns // 2
        arrived_ns = timestamp_ns + readout_ns + int(self._rng.integers(_SCHEDULING_NS))
        sensor = (lines, gain_code, vblank)
        answer = self._ask("frame", timestamp_ns, arrived_ns, *sensor, controls=controls)
        self._in_flight.append(dict(self._wanted))
        return answer

    def close(self) -> None:
        """Be done with the instance."""
        self._pipeline.ask(self._number, "close")
        for file in self._files:
            file.unlink()

    def _ask(self, *words: object, controls: dict[str, Any]) -> dict[str, float]:
        for name, value in controls.items():
            words += (name, np.size(value), *np.ravel(value))
        answer = self._pipeline.ask(self._number, *words)
        self._wanted |= {n: int(answer[n]) for n in ("lines", "gain", "vblank") if n in answer}
        if "code" in answer:
            self.module.lens.drive_code(answer["code"])
        return answer
