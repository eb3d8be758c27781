"""The small classes of the picamera2 fake: controls, jobs, requests and mapped buffers."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Self

import cv2
import numpy as np

from afcore.frame import Pixels

Table = dict[str, Any]
JobStep = Callable[[], tuple[bool, Any]]

_PADDING, _NO_COLOUR = 255, 128
_BYTES_PER_PIXEL = {"YUV420": 1, "BGR888": 3, "RGB888": 3, "XBGR8888": 4, "XRGB8888": 4}


def stride_of(stream: Table) -> int:
    """Rows are padded, as an ISP pads them."""
    return int((stream["size"][0] // 64 + 1) * 64 * _BYTES_PER_PIXEL[stream["format"]])


class Controls:
    """Values that wait for the next request to be recycled. Each is also an attribute."""

    _picam2: Any
    _values: Table
    _lock: threading.Lock

    def __init__(self, picam2: Any, controls: Table | None = None) -> None:
        vars(self).update(_picam2=picam2, _values={}, _lock=threading.Lock())
        self.set_controls(controls or {})

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "FrameRate":
            slowest, quickest = value if isinstance(value, tuple | list) else (value, value)
            name, value = "FrameDurationLimits", (int(1e6 / quickest), int(1e6 / slowest))
        if name not in self._picam2.camera_controls:
            raise RuntimeError(f"Control {name} is not advertised by libcamera")
        self._values[name] = vars(self)[name] = value

    def __enter__(self) -> Self:
        self._lock.acquire()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._lock.release()

    def set_controls(self, controls: "Table | Controls") -> None:
        given = controls.make_dict() if isinstance(controls, Controls) else controls
        with self._lock:
            for name, value in given.items():
                setattr(self, name, value)

    def make_dict(self) -> Table:
        with self._lock:
            return dict(self._values)

    get_libcamera_controls = make_dict


class Job:
    """Functions that the event loop calls for each frame, until each says that it is done."""

    def __init__(
        self,
        functions: list[JobStep],
        signal_function: Callable[["Job"], None] | None,
        deliver: Callable[[float], bool] | None,
    ) -> None:
        self._functions, self._signal_function, self._deliver = functions, signal_function, deliver
        self._future: Future[Any] = Future()
        self._result: Any = None

    def execute(self) -> bool:
        try:
            while self._functions:
                done, self._result = self._functions[0]()
                if not done:
                    return False
                self._functions.pop(0)
        except Exception as error:
            self._future.set_exception(error)
        return True

    def signal(self) -> None:
        if not self._future.done():
            self._future.set_result(self._result)
        if self._signal_function:
            self._signal_function(self)

    def cancel(self) -> None:
        self._future.cancel()

    def get_result(self, timeout: float | None = None) -> Any:
        while self._deliver and timeout != 0 and not self._future.done():
            if not self._deliver(timeout or 1.0):
                raise TimeoutError if timeout else AssertionError("this capture would hang")
        return self._future.result(timeout)


class CompletedRequest:
    """A frame on loan. Its buffers go back to the camera at the last `release`."""

    def __init__(
        self,
        picture: Callable[[], Pixels],
        metadata: Table,
        config: Table,
        recycle: Callable[[], None],
    ) -> None:
        self.config = config
        self.ref_count = 1
        self._picture, self._metadata, self._recycle = picture, metadata, recycle
        self._lock = threading.Lock()

    def acquire(self) -> None:
        with self._lock:
            self._check_held()
            self.ref_count += 1

    def release(self) -> None:
        with self._lock:
            self._check_held()
            self.ref_count -= 1
            if self.ref_count == 0:
                self._recycle()

    def get_metadata(self) -> Table:
        """Statistics come as a tuple with an int for each byte, rebuilt each time."""
        self._check_held()
        items = self._metadata.items()
        return {key: tuple(v) if isinstance(v, bytearray) else v for key, v in items}

    def make_array(self, name: str) -> Pixels:
        """YUV420 keeps its row padding and chroma rows; RGB formats lose their padding."""
        self._check_held()
        stream = self.config[name]
        (width, height), depth = stream["size"], _BYTES_PER_PIXEL[stream["format"]]
        grey = cv2.resize(self._picture(), (width, height), interpolation=cv2.INTER_AREA)
        if depth > 1:
            return np.repeat(grey[..., None], depth, axis=2)
        planes = np.full((height * 3 // 2, stream["stride"]), _PADDING, np.uint8)
        planes[:height, :width], planes[height:] = grey, _NO_COLOUR
        return planes

    def make_buffer(self, name: str) -> Pixels:
        array = self.make_array(name)
        rows = array.reshape(len(array), -1)
        padding = ((0, 0), (0, self.config[name]["stride"] - rows.shape[1]))
        return np.pad(rows, padding, constant_values=_PADDING).ravel()

    def make_image(self, name: str) -> Any:
        array, (width, height) = self.make_array(name), self.config[name]["size"]
        grey = array[:height, :width] if array.ndim == 2 else array[..., 0]
        from PIL import Image

        return Image.fromarray(np.ascontiguousarray(grey)).convert("RGB")

    def save(self, name: str, file_output: Any, format: str | None = None) -> None:
        self.make_image(name).save(file_output, {"jpg": "jpeg"}.get(format or "", format))

    def _check_held(self) -> None:
        if self.ref_count <= 0:
            raise RuntimeError("CompletedRequest: it has been released")


class MappedArray:
    """A stream's pixels, inside a `with` block."""

    def __init__(
        self, request: CompletedRequest, stream: str, reshape: bool = True, write: bool = True
    ) -> None:
        self._request, self._stream = request, stream
        self.array: Pixels | None = None

    def __enter__(self) -> Self:
        self.array = self._request.make_array(self._stream)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.array = None
