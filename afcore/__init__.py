"""Autofocus for camera boards. Names load on first use, because numba is slow to import."""

from typing import TYPE_CHECKING

from afcore.lazy import export_lazily

if TYPE_CHECKING:
    from afcore.autofocus import Autofocus as Autofocus
    from afcore.decision import Decision as Decision
    from afcore.decision import Failure as Failure
    from afcore.decision import Mode as Mode
    from afcore.decision import State as State
    from afcore.decision import Strategy as Strategy
    from afcore.devices import Camera as Camera
    from afcore.devices import Lens as Lens
    from afcore.devices import Stage as Stage
    from afcore.errors import AfcoreError as AfcoreError
    from afcore.errors import DeviceError as DeviceError
    from afcore.errors import InputError as InputError
    from afcore.estimators import AnccDefocus as AnccDefocus
    from afcore.estimators import Estimator as Estimator
    from afcore.frame import DefocusMap as DefocusMap
    from afcore.frame import Frame as Frame
    from afcore.frame import PhaseMap as PhaseMap
    from afcore.frame import RangeMap as RangeMap
    from afcore.latency import measure_latency as measure_latency
    from afcore.loop import FocusLoop as FocusLoop
    from afcore.loop import Step as Step
    from afcore.measure.contrast import measure_contrast as measure_contrast
    from afcore.measure.phase import measure_phase as measure_phase
    from afcore.profile import CameraProfile as CameraProfile
    from afcore.settings import Prefer as Prefer
    from afcore.tuning import Tuning as Tuning
    from afcore.window import Window as Window

export_lazily(
    globals(),
    {
        "autofocus": "Autofocus",
        "decision": "Decision Failure Mode State Strategy",
        "devices": "Camera Lens Stage",
        "errors": "AfcoreError DeviceError InputError",
        "estimators": "AnccDefocus Estimator",
        "frame": "DefocusMap Frame PhaseMap RangeMap",
        "latency": "measure_latency",
        "loop": "FocusLoop Step",
        "measure.contrast": "measure_contrast",
        "measure.phase": "measure_phase",
        "profile": "CameraProfile",
        "settings": "Prefer",
        "tuning": "Tuning",
        "window": "Window",
    },
)
