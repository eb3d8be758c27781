"""What `afcore doctor` finds. It moves no lens and starts no camera."""

import sys
from collections.abc import Iterator
from enum import StrEnum
from importlib.machinery import PathFinder
from importlib.metadata import distributions
from typing import NamedTuple

from afcore.errors import DeviceError
from afdrivers.discovery import SensorModule, Survey, Webcam, survey
from afdrivers.host import Host
from afdrivers.lenses.ports import LensChoice, why_no_i2c
from afdrivers.picamera import planning
from afdrivers.profiles import profile_of_model
from afdrivers.profiles.libcamera import Table, af_block
from afdrivers.v4l2.dma_heap import find_heap

_HEADLESS = "opencv-python-headless"
_JOIN_VIDEO = "sudo usermod -aG video $USER, then log in again"
_FIND_A_CAMERA = (
    "USB: see that lsusb lists it\n"
    "Raspberry Pi: power off, reseat the ribbon, and in /boot/firmware/config.txt set\n"
    "  camera_auto_detect=1 or, for an Arducam, camera_auto_detect=0 and\n"
    "  dtoverlay=imx519 or dtoverlay=arducam-64mp\n"
    "to try afcore without one: afcore run --camera sim"
)


class Verdict(StrEnum):
    """How much a finding matters."""

    FOUND = "found"
    LIMITED = "limited"
    MISSING = "missing"


class Finding(NamedTuple):
    """One fact, and what to do about it."""

    verdict: Verdict
    what: str
    fix: str | None = None


class Diagnosis(NamedTuple):
    """All the findings."""

    findings: list[Finding]
    problem: str | None
    """Why nothing can be focused, if so."""


def diagnose(host: Host) -> Diagnosis:
    """Look at the machine and at each camera."""
    found = survey(host)
    board = host.read_text("/proc/device-tree/model")
    findings = [Finding(Verdict.FOUND, board)] if board else []
    if found.refused:
        nodes = ", ".join(found.refused[:3]) + ", ..." * (len(found.refused) > 3)
        findings.append(Finding(Verdict.MISSING, f"permission to open {nodes}", _JOIN_VIDEO))
    findings += _bridge(host, found)
    cameras = [list(_sensor(host, sensor)) for sensor in found.sensors]
    cameras += [list(_webcam(webcam)) for webcam in found.webcams]
    findings += [finding for camera in cameras for finding in camera]
    if not (cameras or found.refused):
        findings.append(Finding(Verdict.MISSING, "a camera", _FIND_A_CAMERA))
    usable = any(all(f.verdict is not Verdict.MISSING for f in camera) for camera in cameras)
    return Diagnosis(findings, None if usable else _problem(found))


def _problem(found: Survey) -> str:
    if found.sensors or found.webcams:
        return "no camera here can be focused yet"
    return "no camera found" + " that you may open" * bool(found.refused)


def _bridge(host: Host, found: Survey) -> Iterator[Finding]:
    status = host.bridge_status()
    if status.problem is None:
        what = "the libcamera bridge: `afcore attach` focuses any libcamera program"
        yield Finding(Verdict.FOUND, what)
    elif status.modules or found.sensors:
        what = f"{status.problem}, so `afcore attach` will not run"
        yield Finding(Verdict.LIMITED, what, status.fix)


def _webcam(webcam: Webcam) -> Iterator[Finding]:
    if webcam.has_focus:
        yield Finding(Verdict.FOUND, f"{webcam.name} at {webcam.path}, with a focus control")
    else:
        what = f"a focus control on {webcam.name} at {webcam.path}"
        yield Finding(
            Verdict.MISSING, what, "none if its lens is fixed; --lens names an outside one"
        )


def _sensor(host: Host, sensor: SensorModule) -> Iterator[Finding]:
    lens = sensor.lens
    profile = profile_of_model(sensor.model, lens.chip if lens else None)
    yield Finding(Verdict.FOUND, f"{sensor.model} at {sensor.path}, with profile {profile.name!r}")
    if _is_busy(host, sensor.media):
        fix = f"close the program that `fuser -v {sensor.media}` names"
        yield Finding(Verdict.LIMITED, "another program is using this camera", fix)
    if lens is None:
        yield Finding(Verdict.MISSING, "a lens driver", planning.bind_lens_driver(sensor.model))
        return
    if not host.may_use(lens.path):
        yield Finding(Verdict.MISSING, f"permission to open {lens.path}", _JOIN_VIDEO)
        return
    yield Finding(Verdict.FOUND, f"{lens.chip or 'a'} lens driver at {lens.path}")
    if not sensor.no_phase_grid and not find_heap(host):
        what = "you may use no DMA heap, so the sensor's pixels are slow to read"
        yield Finding(Verdict.LIMITED, what, _JOIN_VIDEO)
    if sensor.no_phase_grid:
        yield Finding(Verdict.LIMITED, sensor.no_phase_grid)
    else:
        yield Finding(Verdict.FOUND, "the phase grid: `afcore run` takes it, with the v4l2 lens")
    yield from _picamera2(host, sensor)


def _picamera2(host: Host, sensor: SensorModule) -> Iterator[Finding]:
    try:
        library = host.import_picamera2()
    except DeviceError as error:
        what, _, fix = str(error).rpartition(": ")
        yield Finding(Verdict.MISSING if sensor.no_phase_grid else Verdict.LIMITED, what, fix)
        return
    try:
        tuning = library.Picamera2.load_tuning_file(f"{sensor.model}.json")
    except RuntimeError:
        what = f"libcamera has no tuning for the {sensor.model}, so picamera2 may not open it"
        yield Finding(Verdict.LIMITED, what, "install the camera maker's build of libcamera")
        return
    if af_block(tuning) is not None and host.bridge_status().problem is None:
        yield Finding(Verdict.FOUND, "open_picamera2: the phase grid and contrast, by the bridge")
    else:
        yield from _without_bridge(host, sensor, tuning)
    if hidden := _hidden_opencv():
        what = f"pip's headless OpenCV hides the one in {hidden}, so cv2.imshow fails"
        yield Finding(Verdict.LIMITED, what, f"{sys.executable} -m pip uninstall {_HEADLESS}")


def _without_bridge(host: Host, sensor: SensorModule, tuning: Table) -> Iterator[Finding]:
    has_phase = planning.can_log_phase(sensor.model, sensor, tuning)
    chosen = planning.plan(host, sensor, LensChoice(), has_phase, has_luma=False)
    evidence = "phase and contrast" if chosen.logs_phase else "contrast alone"
    yield Finding(Verdict.FOUND, f"open_picamera2: {evidence}, with the {chosen.lens.path} lens")
    if sensor.lens and has_phase and (hindrance := why_no_i2c(host, sensor.lens)):
        what = f"picamera2 would focus sooner over I2C, but {hindrance.cause}"
        yield Finding(Verdict.LIMITED, what, hindrance.fix)


def _hidden_opencv() -> str | None:
    """The folder of an OpenCV that comes after the headless one on the module search path."""
    folders = [folder for folder in sys.path if PathFinder.find_spec("cv2", [folder])]
    is_headless = folders and any(distributions(name=_HEADLESS, path=folders[:1]))
    return folders[1] if is_headless and len(set(folders)) > 1 else None


def _is_busy(host: Host, path: str) -> bool:
    try:
        with host.open(path) as node:
            node.lock()
    except OSError:
        return True
    return False
