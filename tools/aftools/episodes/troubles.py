"""The ways in which a trial's camera departs from its profile. Each takes a unit and spoils it."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from afsim import HandSpec, ModuleSpec, Output, Timeline

Trouble = Callable[[ModuleSpec, np.random.Generator], ModuleSpec]

_READOUT_US = Timeline().readout_us
_MAINS_FLICKER_HZ = 100.0
_MAINS_DRIFT_HZ = 0.4
_SWITCH_FRAMES = (1.0, 5.0)


def latency(spec: ModuleSpec, rng: np.random.Generator, frames: float) -> ModuleSpec:
    """The true latency is `frames`."""
    return replace(spec, extra_latency_frames=frames - spec.profile.latency_frames)


def late_commands(spec: ModuleSpec, rng: np.random.Generator, share: float = 1 / 4) -> ModuleSpec:
    """Some commands land a frame late."""
    return replace(spec, late_share=share)


def slow_coil(spec: ModuleSpec, rng: np.random.Generator, left: float = 0.35) -> ModuleSpec:
    """Each frame period leaves that share of the way still to go."""
    time_constant_ms = -1000 / spec.frame_rate / math.log(left)
    return replace(spec, coil=replace(spec.coil, time_constant_ms=time_constant_ms))


def stepper(spec: ModuleSpec, rng: np.random.Generator) -> ModuleSpec:
    """The lens covers at most 0.8 dioptre a frame."""
    return replace(spec, coil=replace(spec.coil, top_speed_dioptres_per_s=0.8 * spec.frame_rate))


def lamp(spec: ModuleSpec, rng: np.random.Generator, factor: float) -> ModuleSpec:
    """The light changes by `factor` in frames 1 to 4. The exposure suits the brighter state."""
    lighting = replace(
        spec.lighting,
        switch_s=(1 + rng.uniform(*_SWITCH_FRAMES)) / spec.frame_rate,
        before_switch=min(1 / factor, 1),
        after_switch=min(factor, 1),
    )
    return replace(spec, lighting=lighting)


def flicker(spec: ModuleSpec, rng: np.random.Generator, depth: float = 0.2) -> ModuleSpec:
    """Mains flicker: of the whole frame, unless the shutter rolls."""
    hertz = _MAINS_FLICKER_HZ + rng.uniform(-_MAINS_DRIFT_HZ, _MAINS_DRIFT_HZ)
    lighting = replace(spec.lighting, flicker=depth, flicker_hz=hertz, flicker_phase=rng.random())
    return replace(spec, lighting=lighting)


def flicker_bands(spec: ModuleSpec, rng: np.random.Generator) -> ModuleSpec:
    """Mains flicker under a rolling shutter."""
    return replace(flicker(spec, rng), readout_us=_READOUT_US)


def settling(spec: ModuleSpec, rng: np.random.Generator, start: float) -> ModuleSpec:
    """The auto-exposure starts at that multiple of where it will settle."""
    return replace(spec, lighting=replace(spec.lighting, exposure_start=start))


def disparity_offset(spec: ModuleSpec, rng: np.random.Generator) -> ModuleSpec:
    """Phase reads 1 px in focus, either way. A plain picture is still sharpest in focus."""
    offset_px = float(rng.choice([-1, 1]))
    if Output.PAIR not in spec.outputs:
        return replace(spec, sensor=replace(spec.sensor, masked_offset_px=offset_px))
    return replace(spec, optics=replace(spec.optics, disparity_offset_px=offset_px))


def column_noise(spec: ModuleSpec, rng: np.random.Generator, spread: float = 0.01) -> ModuleSpec:
    """Both views share a fixed pattern of columns."""
    return replace(spec, sensor=replace(spec.sensor, column_spread=spread))


def held(spec: ModuleSpec, rng: np.random.Generator) -> ModuleSpec:
    """A tremor of 2 px a frame, with a rolling shutter that is open all frame."""
    hand = HandSpec(tremor_px_per_s=2 * spec.frame_rate)
    return replace(spec, hand=hand, readout_us=_READOUT_US, exposure_us=1e6 / spec.frame_rate)


def walking(spec: ModuleSpec, rng: np.random.Generator) -> ModuleSpec:
    """Tremor and a pan in any direction that come to 8 px a frame, with a rolling shutter."""
    speed, heading = 8 * spec.frame_rate, rng.uniform(0, math.tau)
    pan = (0.6 * speed * math.cos(heading), 0.6 * speed * math.sin(heading))
    hand = HandSpec(tremor_px_per_s=0.8 * speed, pan_px_per_s=pan)
    return replace(spec, hand=hand, readout_us=_READOUT_US)


def everything(spec: ModuleSpec, rng: np.random.Generator) -> ModuleSpec:
    """A milder dose of most troubles together."""
    spec = flicker(held(spec, rng), rng, depth=0.15)
    spec = settling(spec, rng, start=0.4)
    spec = late_commands(latency(spec, rng, frames=2.4), rng, share=1 / 7)
    return column_noise(slow_coil(spec, rng, left=0.15), rng, spread=0.003)
