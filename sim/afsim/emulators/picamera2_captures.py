"""The captures, mode switches and recordings of the picamera2 fake, each a job for its loop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from afsim.emulators.picamera2_encoders import Encoder, FileOutput
from afsim.emulators.picamera2_parts import CompletedRequest, Job, JobStep, Table

Wait = bool | float | None
Signal = Callable[[Job], None] | None
_Read = Callable[[CompletedRequest], Any]

_SCANNING, _FOCUSED = 1, 2


class Captures:
    """The half of `Picamera2` that needs nothing of libcamera."""

    camera_config: Table
    completed_requests: list[CompletedRequest]
    encoders: set[Encoder]
    started: bool
    configure: Callable[..., None]
    dispatch_functions: Callable[..., Any]
    set_controls: Callable[[Table], None]
    start: Callable[..., None]
    stop: Callable[[], None]
    switch_mode_: Callable[[Table], tuple[bool, Table]]

    def wait(self, job: Job, timeout: float | None = None) -> Any:
        return job.get_result(timeout)

    def capture_request(self, wait: Wait = None, signal_function: Signal = None) -> Any:
        return self.dispatch_functions([self._step(_keep)], wait, signal_function)

    @contextmanager
    def captured_request(self, wait: Wait = None) -> Iterator[CompletedRequest]:
        request = self.capture_request(wait)
        try:
            yield request
        finally:
            request.release()

    def capture_metadata(self, wait: Wait = None, signal_function: Signal = None) -> Any:
        step = self._step(lambda request: request.get_metadata())
        return self.dispatch_functions([step], wait, signal_function)

    def capture_array(
        self, name: str = "main", wait: Wait = None, signal_function: Signal = None
    ) -> Any:
        step = self._step(lambda request: request.make_array(name))
        return self.dispatch_functions([step], wait, signal_function)

    def capture_arrays(
        self, names: Any = ("main",), wait: Wait = None, signal_function: Signal = None
    ) -> Any:
        step = self._step(lambda r: ([r.make_array(name) for name in names], r.get_metadata()))
        return self.dispatch_functions([step], wait, signal_function)

    def capture_buffer(
        self, name: str = "main", wait: Wait = None, signal_function: Signal = None
    ) -> Any:
        step = self._step(lambda request: request.make_buffer(name))
        return self.dispatch_functions([step], wait, signal_function)

    def capture_image(
        self, name: str = "main", wait: Wait = None, signal_function: Signal = None
    ) -> Any:
        step = self._step(lambda request: request.make_image(name))
        return self.dispatch_functions([step], wait, signal_function)

    def capture_file(
        self,
        file_output: Any,
        name: str = "main",
        format: str | None = None,
        wait: Wait = None,
        signal_function: Signal = None,
    ) -> Any:
        step = self._step(partial(_save, name, file_output, format))
        return self.dispatch_functions([step], wait, signal_function)

    def drop_frames(
        self, num_frames: int, wait: Wait = None, signal_function: Signal = None
    ) -> Any:
        return self.dispatch_functions(self._drops(num_frames), wait, signal_function, True)

    def switch_mode(
        self, camera_config: Table, wait: Wait = None, signal_function: Signal = None
    ) -> Any:
        step = partial(self.switch_mode_, camera_config)
        return self.dispatch_functions([step], wait, signal_function, True)

    def switch_mode_and_capture_file(
        self,
        camera_config: Table,
        file_output: Any,
        name: str = "main",
        format: str | None = None,
        wait: Wait = None,
        signal_function: Signal = None,
        *,
        delay: int = 0,
    ) -> Any:
        steps = self._in_mode(camera_config, partial(_save, name, file_output, format), delay)
        return self.dispatch_functions(steps, wait, signal_function, True)

    def switch_mode_and_capture_array(
        self,
        camera_config: Table,
        name: str = "main",
        wait: Wait = None,
        signal_function: Signal = None,
        delay: int = 0,
    ) -> Any:
        steps = self._in_mode(camera_config, lambda request: request.make_array(name), delay)
        return self.dispatch_functions(steps, wait, signal_function, True)

    def switch_mode_and_capture_image(
        self,
        camera_config: Table,
        name: str = "main",
        wait: Wait = None,
        signal_function: Signal = None,
        delay: int = 0,
    ) -> Any:
        steps = self._in_mode(camera_config, lambda request: request.make_image(name), delay)
        return self.dispatch_functions(steps, wait, signal_function, True)

    def switch_mode_and_capture_request(
        self,
        camera_config: Table,
        wait: Wait = None,
        signal_function: Signal = None,
        delay: int = 0,
    ) -> Any:
        return self.dispatch_functions(
            self._in_mode(camera_config, _keep, delay), wait, signal_function, True
        )

    def start_and_capture_file(
        self, name: str = "image.jpg", delay: float = 1, *, show_preview: bool = True
    ) -> None:
        self.stop()
        self.start("preview")
        self.drop_frames(round(30 * delay))
        self.switch_mode_and_capture_file(self.create_still_configuration(), name)  # type: ignore[attr-defined]
        self.stop()

    def autofocus_cycle(self, wait: Wait = None, signal_function: Signal = None) -> Any:
        def reaches(scanning: bool) -> tuple[bool, bool]:
            has_frame, state = self._step(lambda request: request.get_metadata()["AfState"])()
            return has_frame and (state == _SCANNING) == scanning, state == _FOCUSED

        self.set_controls({"AfMode": 1, "AfTrigger": 0})
        steps = [partial(reaches, True), partial(reaches, False)]
        return self.dispatch_functions(steps, wait, signal_function)

    def start_encoder(
        self,
        encoder: Encoder,
        output: Any = None,
        pts: Any = None,
        quality: Any = None,
        name: str | None = None,
    ) -> None:
        if not self.camera_config:
            raise RuntimeError("Camera has not been configured")
        encoder.name = name or self.camera_config["encode"]
        if not self.camera_config.get(encoder.name):
            raise RuntimeError(f"Encode stream {encoder.name} was not defined")
        if output is not None:
            encoder.output = FileOutput(output) if isinstance(output, str) else output
        encoder.start()
        self.encoders = self.encoders | {encoder}

    def stop_encoder(self, encoders: Encoder | list[Encoder] | None = None) -> None:
        ending = {encoders} if isinstance(encoders, Encoder) else set(encoders or self.encoders)
        self.encoders = self.encoders - ending
        for encoder in ending:
            encoder.stop()

    def start_recording(
        self,
        encoder: Encoder,
        output: Any,
        pts: Any = None,
        config: Any = None,
        quality: Any = None,
        name: str | None = None,
    ) -> None:
        if config or not self.camera_config:
            self.configure(config or "video")
        self.start_encoder(encoder, output, name=name)
        self.start()

    def stop_recording(self) -> None:
        self.stop()
        self.stop_encoder()

    def _step(self, read: _Read) -> JobStep:
        """A step that reads the oldest completed request, once there is one."""

        def step() -> tuple[bool, Any]:
            if not self.completed_requests:
                return False, None
            request = self.completed_requests.pop(0)
            try:
                return True, read(request)
            finally:
                request.release()

        return step

    def _drops(self, count: int) -> list[JobStep]:
        return [self._step(lambda request: None)] * count

    def _in_mode(self, config: Table, read: _Read, delay: int) -> list[JobStep]:
        before, capture = self.camera_config, self._step(read)

        def capture_and_switch_back() -> tuple[bool, Any]:
            done, result = capture()
            if done:
                self.switch_mode_(before)
            return done, result

        return [partial(self.switch_mode_, config), *self._drops(delay), capture_and_switch_back]


def _keep(request: CompletedRequest) -> CompletedRequest:
    request.acquire()
    return request


def _save(name: str, file_output: Any, form: str | None, request: CompletedRequest) -> Table:
    request.save(name, file_output, form)
    return request.get_metadata()
