"""A fake of picamera2, with its queue: a control rides on the next request to be recycled.

Streams larger than the simulated frame are shrunk to fit, as libcamera adjusts what it cannot give.
"""

import copy
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import cache, partial
from typing import Any, ClassVar, Self

from afsim.emulators.capture import develop
from afsim.emulators.libcamera import Pipeline
from afsim.emulators.picamera2_captures import Captures, Signal, Wait
from afsim.emulators.picamera2_parts import (
    CompletedRequest,
    Controls,
    Job,
    JobStep,
    Table,
    stride_of,
)

_FREE_RUNNING_PAUSE_S = 0.002


# The main stream's format, the buffers, and the limits on a frame's duration in microseconds.
_USE_CASES = {
    "preview": ("XBGR8888", 4, (100, 83_333)),
    "video": ("XBGR8888", 6, (33_333, 33_333)),
    "still": ("BGR888", 1, (100, 10**9)),
}


def _configuration(
    use_case: str, size: tuple[int, int], main: Table | None, lores: Table | None, given: Table
) -> Table:
    form, buffers, limits_us = _USE_CASES[use_case]
    main = {"format": form, "size": size, **(main or {})}
    return {
        "use_case": use_case,
        "main": main,
        "lores": None if lores is None else {"format": "YUV420", "size": main["size"], **lores},
        "raw": {},
        "sensor": {},
        "transform": None,
        "queue": True,
        "buffer_count": buffers,
        "encode": None if use_case == "still" else "main",
        **given,
        "controls": {"FrameDurationLimits": limits_us, **given.get("controls", {})},
    }


class Picamera2(Captures):
    """The methods that afcore and ordinary programs use, and `deliver`, which is the fake's own."""

    pipeline: ClassVar[Pipeline]
    _cm: ClassVar[Any]

    def __init__(self, camera_num: int = 0, tuning: Table | None = None) -> None:
        self._start_libcamera(tuning)
        if camera_num > 0:
            raise RuntimeError(f"No camera number {camera_num} found")
        self.pipeline.acquire()
        self._cm.cameras[camera_num] = self
        field = self.pipeline.sensor.field
        self.camera_properties = {
            "Model": self.pipeline.model,
            "ColorFilterArrangement": 0,
            "PixelArraySize": field[2:],
            "ScalerCropMaximum": field,
        }
        self.sensor_resolution = self.pipeline.sensor.size
        self.options: Table = {}
        self.encoders = set()
        self.camera_config = {}
        self.controls = Controls(self)
        self.allocator = None
        self.pre_callback: Callable[[CompletedRequest], None] | None = None
        self.post_callback: Callable[[CompletedRequest], None] | None = None
        self.started, self.is_open = False, True
        self.completed_requests = []
        self.lock = threading.RLock()
        self._queue: deque[Table] = deque()
        self._job_list: list[Job] = []
        self._thread: threading.Thread | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    @classmethod
    def global_camera_info(cls) -> list[Table]:
        cls._start_libcamera(None)
        return [{"Model": cls.pipeline.model, "Id": "/base/camera", "Num": 0}]

    @classmethod
    def load_tuning_file(cls, tuning_file: str) -> Table:
        if tuning_file != f"{cls.pipeline.model}.json":
            raise RuntimeError("Tuning file not found")
        return copy.deepcopy(cls.pipeline.stock_tuning)

    @property
    def camera_controls(self) -> Table:
        return self.pipeline.control_ranges

    def create_preview_configuration(
        self, main: Table | None = None, lores: Table | None = None, **given: Any
    ) -> Table:
        return _configuration("preview", (640, 480), main, lores, given)

    def create_video_configuration(
        self, main: Table | None = None, lores: Table | None = None, **given: Any
    ) -> Table:
        return _configuration("video", (1280, 720), main, lores, given)

    def create_still_configuration(
        self, main: Table | None = None, lores: Table | None = None, **given: Any
    ) -> Table:
        return _configuration("still", self.sensor_resolution, main, lores, given)

    def camera_configuration(self) -> Table:
        return self.camera_config

    def configure(self, camera_config: Table | str | None = None) -> None:
        if self.started:
            raise RuntimeError("Camera must be stopped before configuring")
        if not isinstance(camera_config, dict):
            camera_config = getattr(self, f"create_{camera_config or 'preview'}_configuration")()
        config: Table = copy.deepcopy(camera_config)
        (width, height), (most_width, most_height) = config["main"]["size"], self.sensor_resolution
        mode = (config["sensor"] or {}).get("output_size") or (config["raw"] or {}).get("size")
        config["sensor"] = {"output_size": mode or (width, height), "bit_depth": 10}
        shrink = min(1, most_width / width, most_height / height)
        for stream in filter(None, (config["main"], config["lores"])):
            stream["size"] = tuple(round(side * shrink / 2) * 2 for side in stream["size"])
            stream["stride"] = stride_of(stream)
        self.pipeline.configure(
            config["main"]["size"], config["transform"], config["sensor"]["output_size"]
        )
        self.camera_config, self.controls = config, Controls(self, config["controls"])

    def set_controls(self, controls: Table) -> None:
        self.controls.set_controls(controls)

    def start_preview(self, preview: Any = False, **window: Any) -> None:
        """Start the event loop. No window opens."""
        if self.pipeline.free_running and self._thread is None:
            self._thread = threading.Thread(target=self._run, daemon=True)
            self._thread.start()

    def stop_preview(self) -> None:
        """There is no window to close."""

    def start(self, config: Table | str | None = None, show_preview: bool = False) -> None:
        if config or not self.camera_config:
            self.configure(config)
        self.start_preview()
        self.start_()

    def start_(self) -> None:
        with self.lock:
            if not self.started:
                self.pipeline.start(self._take_controls())
                self._queue = deque({} for _ in range(self.camera_config["buffer_count"]))
                self.started = True

    def stop(self) -> None:
        with self.lock:
            self.started, self._queue = False, deque()
            while self.completed_requests:
                self.completed_requests.pop().release()

    def close(self) -> None:
        if self.is_open:
            self.stop_recording()
            self.is_open = False
            if self._thread:
                self._thread.join()
            self.pipeline.release()
            self._cm.cameras.clear()
            self._cm._cms = None

    def switch_mode_(self, camera_config: Table) -> tuple[bool, Table]:
        self.stop()
        self.configure(camera_config)
        self.start_()
        return True, self.camera_config

    def dispatch_functions(
        self,
        functions: list[JobStep],
        wait: Wait,
        signal_function: Signal = None,
        immediate: bool = False,
    ) -> Any:
        job = Job(functions, signal_function, None if self._thread else self.deliver)
        with self.lock:
            self._job_list.append(job)
            if self.completed_requests or immediate:
                self._run_jobs()
        if wait is False or (wait is None and signal_function):
            return job
        return job.get_result(None if wait is None or wait is True else wait)

    def cancel_all_and_flush(self) -> None:
        with self.lock:
            while self._job_list:
                self._job_list.pop().cancel()

    def deliver(self, timeout_s: float = 1.0) -> bool:
        """Turn the event loop for one frame. Returns False if none came."""
        with self.lock:
            if not (self.started and self._queue):
                return False
            if (frame := self.pipeline.expose(timeout_s)) is None:
                return False
            raw, metadata = self.pipeline.process(frame, self._queue.popleft())
            picture = cache(partial(develop, raw, self.pipeline.sensor.module))
            config = self.camera_config
            request = CompletedRequest(
                picture, metadata, config, partial(self._recycle, self._queue)
            )
            request.acquire()
            self.completed_requests.append(request)
            if self.pre_callback:
                self.pre_callback(request)
            self._run_jobs()
            if self.post_callback:
                self.post_callback(request)
            for encoder in self.encoders:
                if config.get(encoder.name):
                    encoder.encode(encoder.name, request)
            request.release()
            while len(self.completed_requests) > (config["queue"] and config["buffer_count"] > 1):
                self.completed_requests.pop(0).release()
            return True

    @classmethod
    def _start_libcamera(cls, tuning: Table | None) -> None:
        if cls._cm._cms is None:
            cls._cm._cms = cls.pipeline
            cls.pipeline.load(tuning)

    def _run(self) -> None:
        while self.is_open:
            self.deliver()
            time.sleep(_FREE_RUNNING_PAUSE_S)

    def _run_jobs(self) -> None:
        while self._job_list and self._job_list[0].execute():
            self._job_list.pop(0).signal()

    def _take_controls(self) -> Table:
        waiting = self.controls.get_libcamera_controls()
        self.controls = Controls(self)
        return waiting

    def _recycle(self, queue: deque[Table]) -> None:
        if queue is self._queue:  # a request from before a stop is not reused
            queue.append(self._take_controls())
