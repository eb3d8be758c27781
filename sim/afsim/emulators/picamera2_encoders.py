"""The encoders and the file output of the picamera2 fake."""

import io
import os
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from afsim.emulators.picamera2_parts import CompletedRequest


class FileOutput:
    """Writes to a path, or to an open binary file."""

    def __init__(self, file: Any = None) -> None:
        self._target = file
        self._file: Any = None
        self._opened = ExitStack()

    def start(self) -> None:
        self._file = self._target
        if isinstance(self._target, str | os.PathLike):
            self._file = self._opened.enter_context(Path(self._target).open("wb"))  # noqa: SIM115

    def outputframe(self, frame: bytes) -> None:
        if self._file is not None:
            self._file.write(frame)

    def stop(self) -> None:
        self._file = None
        self._opened.close()


class Encoder:
    """Passes on each buffer as it is."""

    def __init__(self, *settings: Any, **named_settings: Any) -> None:
        self.name = "main"
        self.output: Any = None
        self._lock = threading.Lock()

    def start(self) -> None:
        for output in self._outputs:
            output.start()

    def encode(self, stream: str, request: CompletedRequest) -> None:
        with self._lock:
            for output in self._outputs:
                output.outputframe(self._compress(stream, request))

    def stop(self) -> None:
        with self._lock:
            for output in self._outputs:
                output.stop()

    @property
    def _outputs(self) -> list[Any]:
        return self.output if isinstance(self.output, list) else [self.output] * bool(self.output)

    def _compress(self, stream: str, request: CompletedRequest) -> bytes:
        return request.make_buffer(stream).tobytes()


class JpegEncoder(Encoder):
    """Motion JPEG. It also stands in for the H.264 encoders."""

    def _compress(self, stream: str, request: CompletedRequest) -> bytes:
        data = io.BytesIO()
        request.save(stream, data, "jpeg")
        return data.getvalue()
