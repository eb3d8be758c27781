"""A `Picamera2` whose focus controls, however they are set, go to afcore."""

import threading
from collections.abc import Callable
from typing import Any, Self

from afcore.control.decision import State
from afdrivers.af_controls import AF_CONTROLS
from afdrivers.picamera.focus import Focus


class _Batch(threading.local):
    values: dict[str, Any] | None = None


class DivertedControls:
    """Stands for `picam2.controls`, which picamera2 replaces for every frame."""

    _picam2: Any
    _focus: Focus
    _batch: _Batch
    _diverted: dict[str, Any]

    def __init__(self, picam2: Any, focus: Focus) -> None:
        vars(self).update(_picam2=picam2, _focus=focus, _batch=_Batch(), _diverted={})

    def set_controls(self, controls: Any) -> None:
        """Act on the focus controls, and leave the others for libcamera."""
        given = controls.make_dict() if hasattr(controls, "make_dict") else dict(controls)
        ours = {name: given.pop(name) for name in AF_CONTROLS & given.keys()}
        self._picam2.libcamera_controls.set_controls(given)
        if self._focus.breathing and "ScalerCrop" in given:
            self._focus.breathing.choose(given["ScalerCrop"])
        if ours:
            self._focus.apply(ours)
            self._diverted.update(ours)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._batch.values is None:
            self.set_controls({name: value})
        else:
            self._batch.values[name] = value

    def __getattr__(self, name: str) -> Any:
        known = self._diverted | (self._batch.values or {})
        return known[name] if name in known else getattr(self._picam2.libcamera_controls, name)

    def __enter__(self) -> Self:
        self._batch.values = {}
        return self

    def __exit__(self, *exc_info: object) -> None:
        values, self._batch.values = self._batch.values, None
        self.set_controls(values or {})

    def __repr__(self) -> str:
        return repr(self._picam2.libcamera_controls)


def with_focus(base: type) -> type:
    """A subclass of `Picamera2`, which cannot be named until that is imported."""

    class Picamera2(base):  # type: ignore[misc]
        libcamera_controls: Any
        """picamera2's own `Controls`, which wait for the next request."""
        _focus: Focus | None = None
        _diverted: DivertedControls | None = None
        _users_callback: Callable[[Any], None] | None = None

        def attach_focus(self, focus: Focus) -> None:
            self._focus, self._diverted = focus, DivertedControls(self, focus)

        @property
        def controls(self) -> Any:
            return self._diverted or self.libcamera_controls

        @controls.setter
        def controls(self, controls: Any) -> None:
            """A configuration's controls arrive this way."""
            if self._diverted and AF_CONTROLS & controls.make_dict().keys():
                self.libcamera_controls = type(self.libcamera_controls)(self)
                self._diverted.set_controls(controls)
            elif controls is not self._diverted:
                self.libcamera_controls = controls

        @property
        def pre_callback(self) -> Callable[[Any], None]:
            """Focus sees each frame first, before any drawing on it."""
            users_callback = self._users_callback

            def both(request: Any) -> None:
                if self._focus:
                    self._focus.engine.take(request)
                    if self._focus.breathing:
                        self._focus.breathing.take(request)
                if users_callback:
                    users_callback(request)

            return both

        @pre_callback.setter
        def pre_callback(self, callback: Callable[[Any], None] | None) -> None:
            self._users_callback = callback

        def start_(self) -> None:
            if not self._focus or self.started or not self.camera_config:
                super().start_()
                return
            self._focus.engine.before_start()
            super().start_()
            self._focus.engine.after_start()

        def autofocus_cycle(self, wait: Any = None, signal_function: Any = None) -> Any:
            focus = self._focus
            assert focus
            focus.set_mode("auto")
            focus.trigger()

            def has_verdict() -> tuple[bool, bool]:
                return focus.verdict is not None, focus.verdict is State.FOCUSED

            return self.dispatch_functions([has_verdict], wait, signal_function)

    return Picamera2
