"""`open_board`: finding a camera and the quickest safe way to its lens."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from afcore.checks import check_choice
from afcore.control.autofocus import Autofocus
from afcore.control.loop import Controller, Step
from afcore.devices import Device, Lens
from afcore.errors import DeviceError, InputError
from afcore.profile import CameraProfile
from afdrivers import outside
from afdrivers.cameras.outside import CAMERA_NEEDS, OutsideCamera
from afdrivers.cameras.sensor import RAW_LEVELS, SensorCamera
from afdrivers.cameras.video import VideoCamera
from afdrivers.discovery import KernelLens, Survey, survey
from afdrivers.faults import FaultLog
from afdrivers.host import Host
from afdrivers.learning import LearnedStore
from afdrivers.lenses.ports import (
    AUTO,
    EXTERNAL,
    LENS_POSITION,
    V4L2,
    LensChoice,
    LensMaker,
    LensPort,
)
from afdrivers.picamera.camera import Picamera2Camera
from afdrivers.picamera.planning import no_lens_driver
from afdrivers.picamera.session import Contrast, Session
from afdrivers.pixels.decoder import Layout
from afdrivers.profiles import (
    BUILT_IN,
    ProfileChoice,
    at_pitch,
    find_profile,
    profile_of_model,
    within_travel,
)
from afdrivers.upkeep import BoardLoop

SENSOR, PICAMERA2, VIDEO = "sensor", "picamera2", "video"


@dataclass
class Board(Device):
    """An open camera and lens. Closing parks the lens, then releases the camera."""

    camera: SensorCamera | Picamera2Camera | VideoCamera | OutsideCamera
    lens: Lens
    profile: CameraProfile
    """Fitted to the camera's pixels, the lens's travel and the lens path's latency."""
    camera_path: str
    lens_path: str
    evidence: str
    """What its frames carry, in words."""
    faults: FaultLog
    notes: list[str] = field(default_factory=list)
    """What a user should know, such as why no quicker path was taken."""
    latency_is_guessed: bool = False
    place: str = ""
    """Which of the machine's cameras it is."""
    store: LearnedStore = field(default_factory=lambda: LearnedStore(None), repr=False)
    resources: ExitStack = field(default_factory=ExitStack, repr=False)

    def autofocus(self, *args: Any, **settings: Any) -> Autofocus:
        """`Autofocus(self.profile, ...)`, with what earlier runs learned of this camera."""
        return self.store.autofocus(self.profile, *args, **settings)

    def loop(
        self, controller: Controller, observers: Iterable[Callable[[Step], None]] = ()
    ) -> BoardLoop:
        """A `FocusLoop` on these devices."""
        session = self.camera.session if isinstance(self.camera, Picamera2Camera) else None
        return BoardLoop(self.camera, self.lens, controller, session, observers)

    def close(self) -> None:
        self.resources.close()


@dataclass(frozen=True)
class _Request:
    host: Host
    found: Survey
    lens: LensChoice
    profile: ProfileChoice
    layout: Layout
    size: tuple[int, int] | None
    pixel_format: str | None
    contrast: Contrast
    window: Sequence[float] | None
    upside_down: bool


def open_board(
    camera: str = "auto",
    lens: str | LensMaker = "auto",
    profile: ProfileChoice = None,
    *,
    hold: bool = False,
    ringing_control: bool | None = None,
    layout: str = "single",
    size: tuple[int, int] | None = None,
    pixel_format: str | None = None,
    contrast: str = "luma",
    window: Sequence[float] | None = None,
    limits: Sequence[float] | None = None,
    upside_down: bool = False,
    for_pictures: bool = False,
    measure_latency: bool = True,
    host: Host | None = None,
) -> Board:
    """Open `auto`, `sensor[:N]`, `picamera2[:N]`, a video node, two joined by a comma, or another
    package's camera; see `outside.find`.

    `auto` takes the quickest camera path that opens or, `for_pictures`, prefers one with an ISP.
    Give the controller's `window` and `limits` too, and they hold from the first frame.
    A latency that is only a guess, such as a webcam's, is measured by stepping the lens.
    `upside_down` turns the picture half round, on the `sensor` path.
    See `LensChoice.parse` for `lens`.
    """
    host = host or Host()
    request = _Request(
        host,
        survey(host),
        LensChoice.parse(lens, hold, ringing_control, limits),
        profile,
        check_choice("layout", layout, Layout),
        size,
        pixel_format,
        check_choice("contrast", contrast, Contrast),
        window,
        upside_down,
    )
    problems: list[str] = []
    openers = _openers(camera, request, for_pictures)
    if upside_down and not (openers := [o for o in openers if o.func is _open_sensor]):
        raise InputError("upside_down needs the sensor camera")
    for opener in openers:
        try:
            with ExitStack() as opened:
                board = opener(request, opened)
                board.profile = within_travel(board.profile, board.lens.limits)
                if board.lens_path == EXTERNAL:
                    board.latency_is_guessed = EXTERNAL not in board.profile.path_latency_frames
                if measure_latency and board.latency_is_guessed:
                    _measure_latency(board, limits)
                unit = (board.place, board.camera_path, board.lens_path, board.evidence)
                board.store = opened.enter_context(LearnedStore(host.state_folder(), *unit))
                board.resources, board.notes = opened.pop_all(), problems + board.notes
                return board
        except DeviceError as error:
            problems += [] if str(error) in problems else [str(error)]
    raise DeviceError("; also, ".join(problems) or _nothing_found(request.found))


def _measure_latency(board: Board, limits: Sequence[float] | None) -> None:
    """A contrast search that is told the wrong latency locks on the wrong place."""
    from afcore.calibration.latency import measure_latency

    profile, (far, near) = board.profile, board.profile.lens_range
    if limits and limits[0] < near and limits[1] > far:
        profile = replace(profile, lens_range=(max(far, limits[0]), min(near, limits[1])))
    frames = measure_latency(board.camera, board.lens, profile)
    key = f"path_latency_frames.{board.lens_path}"
    if frames is None:
        board.notes.append(
            f"could not measure the lens's latency, so focus may be off: start on a still, "
            f"detailed scene, or set {key} in a profile"
        )
    else:
        board.notes.append(f"measured the lens's latency; {key} = {frames} in a profile skips this")
        board.profile = replace(board.profile, latency_frames=frames)
        board.latency_is_guessed = False
    for _ in range(board.profile.latency_frames + 1):  # until the lens is back where it began
        board.camera.read()


def _nothing_found(found: Survey) -> str:
    if found.refused:
        return f"you may not open {found.refused[0]}; `afcore doctor` gives the fix"
    if found.webcams:
        return f"{found.webcams[0].name} has no focus control, and there is no other camera"
    return "no camera found; `afcore doctor` says what to check"


def _openers(camera: str, request: _Request, for_pictures: bool) -> list[partial[Board]]:
    if camera.startswith("/"):
        return [partial(_open_video, camera.split(","))]
    if numbered := re.fullmatch(rf"({SENSOR}|{PICAMERA2})(?::([0-9]{{1,3}}))?", camera.lower()):
        opener = _open_sensor if numbered[1] == SENSOR else _open_picamera2
        return [partial(opener, int(numbered[2] or 0))]
    if camera.lower() != AUTO:
        is_ours = camera.lower().partition(":")[0] in (SENSOR, PICAMERA2)
        if not is_ours and (found := outside.find(outside.CAMERAS, camera)):
            return [partial(_open_outside, found)]
        raise InputError(
            "camera must be one of auto, sensor[:N], picamera2[:N], a path such as /dev/video0, "
            f"two paths joined by a comma, {outside.also_installed(outside.CAMERAS)}, "
            f"not {camera!r}"
        )
    openers: list[partial[Board]] = []
    for number, sensor in enumerate(request.found.sensors):
        routes = [_open_picamera2]
        if not sensor.no_phase_grid and request.lens.path != LENS_POSITION:
            routes.insert(1 if for_pictures else 0, _open_sensor)
        openers += [partial(route, number) for route in routes]
    usable = [cam for cam in request.found.webcams if cam.has_focus or request.lens.path != AUTO]
    return openers + [partial(_open_video, [webcam.path]) for webcam in usable]


def _claim(request: _Request, own: KernelLens | None) -> tuple[LensPort, str]:
    choice = request.lens
    if choice.path == LENS_POSITION:
        raise InputError("the lens-position path needs the picamera2 camera")
    if choice.path == AUTO:
        choice = replace(choice, path=V4L2)
    return LensPort(request.host, request.found, choice, own), choice.path


def _open_sensor(number: int, request: _Request, opened: ExitStack) -> Board:
    if number >= len(request.found.sensors):
        raise DeviceError(f"there is no sensor {number} on a camera port")
    module, faults = request.found.sensors[number], FaultLog()
    if module.lens is None and request.lens.path == AUTO:
        raise DeviceError(no_lens_driver(module.model))
    chip = module.lens.chip if module.lens else None
    profile = find_profile(request.profile, profile_of_model(module.model, chip))
    camera = SensorCamera(
        module, size=request.size, upside_down=request.upside_down, host=request.host, faults=faults
    )
    opened.enter_context(camera)
    port, path = _claim(request, module.lens)
    opened.enter_context(port)
    profile = replace(profile, black_level=RAW_LEVELS[0], white_level=RAW_LEVELS[1])
    profile = at_pitch(profile, camera.pixel_pitch_um).for_lens_path(path)
    lens = port.open(profile, faults)
    evidence = "the phase grid and raw green"
    return Board(camera, lens, profile, SENSOR, path, evidence, faults, place=module.place)


def _open_picamera2(number: int, request: _Request, opened: ExitStack) -> Board:
    host, found = request.host, request.found
    session = Session(host, found, number, request.lens, request.profile, contrast=request.contrast)
    opened.enter_context(session)
    session.aim(request.window)
    camera = opened.enter_context(Picamera2Camera(session, host, request.size))
    lens = session.open_lens()
    opened.callback(lens.close)
    path, notes = session.plan.lens.path, [session.plan.note] if session.plan.note else []
    evidence, faults = session.evidence, session.faults
    return Board(
        camera, lens, session.profile, PICAMERA2, path, evidence, faults, notes, place=session.place
    )


def _open_video(paths: list[str], request: _Request, opened: ExitStack) -> Board:
    found, faults = request.found, FaultLog()
    camera = VideoCamera(
        paths,
        layout=request.layout,
        size=request.size,
        pixel_format=request.pixel_format,
        host=request.host,
        faults=faults,
    )
    opened.enter_context(camera)
    own = found.lens_of(paths[0])
    if camera.has_focus or own is None:
        own = KernelLens(paths[0], chip=None, i2c=None)
    encoding = camera.decoders[0].encoding
    base = CameraProfile(name=camera.name, lens_chip=own.chip)
    if encoding.colour and own.path == paths[0]:
        base = replace(CameraProfile.load(BUILT_IN["webcam"]), name=camera.name)
    profile = find_profile(request.profile, base)
    if encoding.colour:
        profile = replace(profile, black_level=0, white_level=255)
    camera.levels = (profile.black_level, profile.white_level)
    port, path = _claim(request, own)
    opened.enter_context(port)
    profile = profile.for_lens_path(path)
    dual = len(paths) == 2 or request.layout is not Layout.SINGLE
    if dual:
        profile = profile.for_shape(camera.decoders[0].view_shape)
    evidence = "dual-pixel views" if dual else "luma"
    board = Board(camera, port.open(profile, faults), profile, VIDEO, path, evidence, faults)
    told = path in profile.path_latency_frames or profile.latency_frames != base.latency_frames
    return replace(board, latency_is_guessed=not told, place=f"{camera.name} at {paths[0]}")


def _open_outside(found: outside.Found, request: _Request, opened: ExitStack) -> Board:
    offered = {"host": request.host} | ({"size": request.size} if request.size else {})
    camera = opened.enter_context(OutsideCamera(found.make(CAMERA_NEEDS, **offered)))
    base = getattr(camera.device, "profile", None) or CameraProfile(name=found.name)
    profile, faults = find_profile(request.profile, base), FaultLog()
    camera.levels = (profile.black_level, profile.white_level)
    if request.lens.path == AUTO:
        if (own := getattr(camera.device, "lens", None)) is None:
            raise InputError(f"{found.name} has no lens of its own: name one with --lens")
        request = replace(request, lens=replace(request.lens, path=EXTERNAL, make=lambda _: own))
    port, path = _claim(request, None)
    opened.enter_context(port)
    profile = profile.for_lens_path(path)
    board = Board(camera, port.open(profile, faults), profile, EXTERNAL, path, found.name, faults)
    return replace(
        board,
        latency_is_guessed=path not in profile.path_latency_frames,
        place=found.argument or "",
    )
