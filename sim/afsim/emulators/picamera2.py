"""A fake of picamera2, with its queue: a control rides on the next request to be recycled.

Streams larger than the simulated frame are shrunk to fit, as libcamera adjusts what it cannot give.
"""

import copy
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, ClassVar

from afsim.emulators.capture import develop
from afsim.emulators.libcamera import Pipeline
from afsim.emulators.picamera2_parts import (
    CompletedRequest,
    Controls,
    Job,
    JobStep,
    MappedArray,
    Table,
    stride_of,
)

_FREE_RUNNING_PAUSE_S = 0.002


def picamera2_module(pipeline: Pipeline) -> Any:
    """What `import picamera2` gives on a machine with that camera."""
    manager = SimpleNamespace(cameras={}, _cms=None)
    camera_class = type("Picamera2", (Picamera2,), {"pipeline": pipeline, "_cm": manager})
    return SimpleNamespace(Picamera2=camera_class, MappedArray=MappedArray)


def _configuration(main: Table, buffers: int, given: Table) -> Table:
    config: Table = {"lores": None, "controls": {}, "transform": None, "queue": True, "raw": {}}
    config |= {"buffer_count": buffers, **given, "main": main | given.get("main", {})}
    if config["lores"] is not None:
        config["lores"] = {"format": "YUV420", "size": main["size"], **given["lores"]}
    return config


class Picamera2:
    """The methods that afcore and a simple program use, and `deliver`, which is the fake's own."""

    pipeline: ClassVar[Pipeline]
    _cm: ClassVar[Any]

    def __init__(self, camera_num: int = 0, tuning: Table | None = None) -> None:
        self._start_libcamera(tuning)
        if camera_num > 0:
            raise RuntimeError(f"No camera number {camera_num} found")
        self.pipeline.acquire()
        self._cm.cameras[camera_num] = self
        self.camera_properties = {"Model": self.pipeline.model, "ColorFilterArrangement": 0}
        self.camera_config: Table = {}
        self.controls = Controls(self)
        self.allocator = None
        self.pre_callback: Callable[[CompletedRequest], None] | None = None
        self.post_callback: Callable[[CompletedRequest], None] | None = None
        self.started, self.is_open = False, True
        self.completed_requests: list[CompletedRequest] = []
        self.lock = threading.RLock()
        self._queue: deque[Table] = deque()
        self._job_list: list[Job] = []
        self._thread: threading.Thread | None = None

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

    def create_preview_configuration(self, **given: Any) -> Table:
        return _configuration({"format": "XBGR8888", "size": (640, 480)}, 4, given)

    def create_video_configuration(self, **given: Any) -> Table:
        return _configuration({"format": "XBGR8888", "size": (1280, 720)}, 6, given)

    def create_still_configuration(self, **given: Any) -> Table:
        return _configuration({"format": "BGR888", "size": self.pipeline.sensor.size}, 1, given)

    def configure(self, camera_config: Table | None = None) -> None:
        if self.started:
            raise RuntimeError("Camera must be stopped before configuring")
        config = copy.deepcopy(camera_config or self.create_preview_configuration())
        (width, height), (most_width, most_height) = (
            config["main"]["size"],
            self.pipeline.sensor.size,
        )
        shrink = min(1, most_width / width, most_height / height)
        for stream in filter(None, (config["main"], config["lores"])):
            stream["size"] = tuple(round(side * shrink / 2) * 2 for side in stream["size"])
            stream["stride"] = stride_of(stream)
        self.pipeline.configure(config["main"]["size"], config["transform"])
        self.camera_config, self.controls = config, Controls(self, config["controls"])

    def set_controls(self, controls: Table) -> None:
        self.controls.set_controls(controls)

    def start(self, config: Table | None = None, show_preview: bool = False) -> None:
        if config or not self.camera_config:
            self.configure(config)
        if self.pipeline.free_running and self._thread is None:
            self._thread = threading.Thread(target=self._run, daemon=True)
            self._thread.start()
        self.start_()

    def start_(self) -> None:
        with self.lock:
            if not self.started:
                self.pipeline.take(self._take_controls())
                self._queue = deque({} for _ in range(self.camera_config["buffer_count"]))
                self.started = True

    def stop(self) -> None:
        with self.lock:
            self.started, self._queue = False, deque()
            while self.completed_requests:
                self.completed_requests.pop().release()

    def close(self) -> None:
        if self.is_open:
            self.stop()
            self.is_open = False
            if self._thread:
                self._thread.join()
            self.pipeline.release()
            self._cm.cameras.clear()
            self._cm._cms = None

    def switch_mode(self, camera_config: Table) -> None:
        self.stop()
        self.configure(camera_config)
        self.start_()

    def dispatch_functions(
        self, functions: list[JobStep], wait: bool | float | None, signal_function: Any = None
    ) -> Any:
        job = Job(functions, None if self._thread else self.deliver)
        with self.lock:
            self._job_list.append(job)
            if self.completed_requests:
                self._run_jobs()
        if wait is False:
            return job
        return job.get_result(None if wait is None or wait is True else wait)

    def capture_request(self, wait: bool | float | None = None) -> Any:
        def oldest() -> tuple[bool, Any]:
            ready = self.completed_requests
            return (True, ready.pop(0)) if ready else (False, None)

        return self.dispatch_functions([oldest], wait)

    def capture_array(self, name: str = "main") -> Any:
        request = self.capture_request()
        try:
            return request.make_array(name)
        finally:
            request.release()

    def cancel_all_and_flush(self) -> None:
        with self.lock:
            while self._job_list:
                self._job_list.pop().cancel()

    def deliver(self, timeout_s: float = 1.0) -> bool:
        """Turn the event loop for one frame. Returns False if none came."""
        with self.lock:
            if not (self.started and self._queue):
                return False
            if (frame := self.pipeline.shutter.next_frame(timeout_s)) is None:
                return False
            raw, metadata = self.pipeline.process(frame, self._queue.popleft())
            picture = partial(develop, raw, self.pipeline.sensor.module)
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
            self._job_list.pop(0)

    def _take_controls(self) -> Table:
        waiting, self.controls = self.controls, Controls(self)
        return waiting.make_dict()

    def _recycle(self, queue: deque[Table]) -> None:
        if queue is self._queue:  # a request from before a stop is not reused
            queue.append(self._take_controls())
