"""`open_picamera2`: the user's usual `Picamera2`, with afcore as its autofocus."""

import inspect
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from afcore.checks import check_choice, check_count
from afcore.control.autofocus import Autofocus
from afcore.control.loop import Step
from afcore.errors import DeviceError, InputError
from afcore.io.atomic import PathLike
from afdrivers.discovery import survey
from afdrivers.host import Host
from afdrivers.lenses.ports import AUTO, LensChoice, LensMaker
from afdrivers.picamera import library
from afdrivers.picamera.bridge_engine import BRIDGE, BridgeEngine
from afdrivers.picamera.callback_engine import CallbackEngine
from afdrivers.picamera.engine import Engine
from afdrivers.picamera.focus import Focus
from afdrivers.picamera.focusing_camera import with_focus
from afdrivers.picamera.session import Contrast, Session
from afdrivers.profiles import ProfileChoice
from afdrivers.profiles.libcamera import af_block
from afdrivers.warm_up import warm_up

_log = logging.getLogger("afdrivers")


@contextmanager
def open_picamera2(
    camera_num: int = 0,
    *,
    mode: str = "continuous",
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

    It uses the libcamera bridge if that is built, unless another `lens` is named, `contrast="luma"`
    measures on the lores stream, `phase` is off or `ringing_control` is on. `options` go to
    `Autofocus` if it has them, such as `strategy` and `prefer`, and otherwise to `Picamera2`.
    Leaving parks the lens.
    """
    host = host or Host()
    found, number = survey(host), check_count("camera_num", camera_num, 0, 255)
    source = check_choice("contrast", contrast, Contrast)
    ours = inspect.signature(Autofocus).parameters.keys() & options.keys()
    settings = {name: options.pop(name) for name in ours} | {"limits": limits}
    suits_bridge = source is Contrast.ISP and phase and not ringing_control
    if lens == BRIDGE and not suits_bridge:
        raise InputError("the bridge has phase and the ISP's contrast, and no ringing control")

    def open_bridge(observer: Callable[[Step], None]) -> Engine | None:
        picamera2 = host.import_picamera2()
        sensor = found.sensors[number] if number < len(found.sensors) else None
        model = library.camera_model(picamera2, number, sensor)
        table = library.load_tuning(picamera2, model, tuning)
        if table is None or af_block(table) is None or (sensor and sensor.lens is None):
            if lens == BRIDGE:
                raise DeviceError(f"libcamera runs no autofocus for the {model} to be replaced")
            return None
        opener = partial(
            library.open_camera, with_focus(picamera2.Picamera2), number, table, **options
        )
        return opened.enter_context(
            BridgeEngine(host, found, number, profile, opener, observer, **settings)
        )

    def open_engine(observer: Callable[[Step], None]) -> Engine:
        if lens == BRIDGE or (lens == AUTO and suits_bridge and host.bridge_status().was_built):
            try:
                if engine := open_bridge(observer):
                    return engine
            except DeviceError as error:
                if lens == BRIDGE:
                    raise
                _log.warning("focusing without the bridge: %s", error)
        choice = LensChoice.parse(lens, hold, ringing_control, limits)
        session = Session(
            host,
            found,
            number,
            choice,
            profile,
            contrast=source,
            phase=phase,
            tuning=tuning,
            adapt=with_focus,
            **options,
        )
        opened.enter_context(session)
        if session.plan.note:
            _log.warning("%s", session.plan.note)
        warm_up(session.profile)
        return opened.enter_context(CallbackEngine(session, host, observer, **settings))

    with ExitStack() as opened:
        focus = Focus(open_engine, mode=mode, window=window, **settings)
        opened.callback(focus.close)
        focus.engine.picam2.attach_focus(focus)
        yield focus.engine.picam2, focus
