"""`open_picamera2`: the user's usual `Picamera2`, with afcore's focus running beside it."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from afcore.checks import check_choice, check_count
from afcore.control.decision import State
from afcore.io.atomic import PathLike
from afdrivers.discovery import survey
from afdrivers.host import Host
from afdrivers.lenses.ports import LensChoice, LensMaker
from afdrivers.picamera.focus import Focus
from afdrivers.picamera.session import Contrast, Session
from afdrivers.picamera.stock_controls import FOCUS_CONTROLS, StockControls
from afdrivers.profiles import ProfileChoice
from afdrivers.warm_up import warm_up

_log = logging.getLogger("afdrivers")


@contextmanager
def open_picamera2(
    camera_num: int = 0,
    *,
    mode: str = "continuous",
    strategy: str = "hybrid",
    window: Sequence[float] | None = None,
    limits: tuple[float, float] | None = None,
    profile: ProfileChoice = None,
    lens: str | LensMaker = "auto",
    contrast: str = "isp",
    phase: bool = True,
    hold: bool = False,
    ringing_control: bool | None = None,
    tuning: dict[str, Any] | PathLike | None = None,
    host: Host | None = None,
    **options: Any,
) -> Iterator[tuple[Any, Focus]]:
    """Yield a `Picamera2`, to configure and start as ever, and its `Focus`.

    `contrast="luma"` measures on the lores stream in place of the ISP's figures, and `phase=False`
    leaves libcamera's log alone. Other `options` go to `Picamera2`. Leaving parks the lens.
    """
    host = host or Host()
    with Session(
        host,
        survey(host),
        check_count("camera_num", camera_num, 0, 255),
        LensChoice.parse(lens, hold, ringing_control, limits),
        profile,
        contrast=check_choice("contrast", contrast, Contrast),
        phase=phase,
        tuning=tuning,
        adapt=_with_focus,
        **options,
    ) as session:
        if session.plan.note:
            _log.warning("%s", session.plan.note)
        focus = Focus(session, host, strategy=strategy, mode=mode, window=window, limits=limits)
        warm_up(session.profile)
        session.picam2.afcore = _Hooks(session, focus)
        try:
            yield session.picam2, focus
        finally:
            focus.close()


class _Hooks:
    """What the camera calls on."""

    def __init__(self, session: Session, focus: Focus) -> None:
        self.session, self.focus = session, focus
        self._stock = StockControls(focus)
        self._started = False
        self._early: dict[str, Any] = {}

    def divert(self, controls: Any) -> dict[str, Any]:
        """Act on the focus controls, and return the others."""
        controls = controls if isinstance(controls, dict) else controls.make_dict()
        ours = {name: value for name, value in controls.items() if name in FOCUS_CONTROLS}
        if self._started:
            self._stock.apply(ours, self.session.reader.crop)
        else:  # windows mean nothing until the sensor's mode is known
            self._early |= ours
        return {name: value for name, value in controls.items() if name not in ours}

    def before_start(self, picam2: Any) -> None:
        """Configurations carry controls too, and they bypass `set_controls`."""
        self.session.reader.restart(picam2)
        waiting = picam2.controls.make_dict()
        picam2.controls = type(picam2.controls)(picam2)
        # After a stop, the waiting focus controls include leftovers of our own.
        users = picam2.camera_config["controls"] if self._started else waiting
        asked = {name: users[name] for name in FOCUS_CONTROLS if name in users and name in waiting}
        self._started, early, self._early = True, self._early, {}
        self.divert(asked | early)
        self.session.set_controls({n: v for n, v in waiting.items() if n not in FOCUS_CONTROLS})
        self.session.prepare()


def _with_focus(base: type) -> type:
    """A subclass of `Picamera2`, which cannot be named until that is imported."""

    class Picamera2(base):  # type: ignore[misc]
        afcore: _Hooks | None = None
        _users_callback: Callable[[Any], None] | None = None

        @property
        def pre_callback(self) -> Callable[[Any], None]:
            """Focus sees each frame first, before any drawing on it."""
            users_callback = self._users_callback

            def both(request: Any) -> None:
                if self.afcore:
                    self.afcore.focus.take(request)
                if users_callback:
                    users_callback(request)

            return both

        @pre_callback.setter
        def pre_callback(self, callback: Callable[[Any], None] | None) -> None:
            self._users_callback = callback

        def set_controls(self, controls: Any) -> None:
            super().set_controls(self.afcore.divert(controls) if self.afcore else controls)

        def start_(self) -> None:
            if not self.afcore or self.started or not self.camera_config:
                super().start_()
                return
            self.afcore.before_start(self)
            super().start_()
            self.afcore.focus.attach()

        def autofocus_cycle(self, wait: Any = None, signal_function: Any = None) -> Any:
            assert self.afcore
            focus = self.afcore.focus
            focus.set_mode("auto")
            focus.trigger()

            def has_verdict() -> tuple[bool, bool]:
                return focus.verdict is not None, focus.verdict is State.FOCUSED

            return self.dispatch_functions([has_verdict], wait, signal_function)

    return Picamera2
