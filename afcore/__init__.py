"""Autofocus for camera boards. Names load on first use, because numba is slow to import."""

from typing import TYPE_CHECKING

from afcore.lazy import export_lazily

if TYPE_CHECKING:
    from afcore.calibration.latency import measure_latency as measure_latency
    from afcore.control.autofocus import Autofocus as Autofocus
    from afcore.control.decision import Decision as Decision
    from afcore.control.decision import Failure as Failure
    from afcore.control.decision import Mode as Mode
    from afcore.control.decision import State as State
    from afcore.control.decision import Strategy as Strategy
    from afcore.control.loop import FocusLoop as FocusLoop
    from afcore.control.loop import Step as Step
    from afcore.control.settings import Prefer as Prefer
    from afcore.devices import Camera as Camera
    from afcore.devices import Lens as Lens
    from afcore.devices import Stage as Stage
    from afcore.errors import AfcoreError as AfcoreError
    from afcore.errors import DeviceError as DeviceError
    from afcore.errors import InputError as InputError
    from afcore.frame import DefocusMap as DefocusMap
    from afcore.frame import Frame as Frame
    from afcore.frame import PhaseMap as PhaseMap
    from afcore.frame import RangeMap as RangeMap
    from afcore.measure.contrast import measure_contrast as measure_contrast
    from afcore.measure.estimators import AnccDefocus as AnccDefocus
    from afcore.measure.estimators import Estimator as Estimator
    from afcore.measure.phase import measure_phase as measure_phase
    from afcore.profile import CameraProfile as CameraProfile
    from afcore.tuning import Tuning as Tuning
    from afcore.window import Window as Window

export_lazily(
    globals(),
    {
        "control.autofocus": "Autofocus",
        "control.decision": "Decision Failure Mode State Strategy",
        "devices": "Camera Lens Stage",
        "errors": "AfcoreError DeviceError InputError",
        "measure.estimators": "AnccDefocus Estimator",
        "frame": "DefocusMap Frame PhaseMap RangeMap",
        "calibration.latency": "measure_latency",
        "control.loop": "FocusLoop Step",
        "measure.contrast": "measure_contrast",
        "measure.phase": "measure_phase",
        "profile": "CameraProfile",
        "control.settings": "Prefer",
        "tuning": "Tuning",
        "window": "Window",
    },
)
