"""A lens's first-order (paraxial) properties, which need no ray tracing."""

from typing import Any

import numpy as np

from afcore.profile import CameraProfile
from afsim.lenses import Prescription


def first_order(lens: Prescription) -> dict[str, Any]:
    """Ready for JSON. Back focus is from the last refracting surface, for an object at infinity."""
    indices = lens.indices(lens.primary_um)
    last = np.flatnonzero(np.diff(indices, prepend=1))[-1]
    behind_mm = sum(surface.thickness_mm for surface in lens.surfaces[last:-1])
    glasses = dict.fromkeys(surface.glass for surface in lens.surfaces if surface.glass)
    return {
        "name": lens.name,
        "efl_mm": lens.efl_mm,
        "f_number": lens.f_number,
        "back_focus_mm": behind_mm + lens.back_focus_mm(),
        "track_mm": lens.track_mm,
        "entrance_pupil_diameter_mm": lens.pupil_diameter_mm,
        "entrance_pupil_position_mm": lens.pupil_position_mm,
        "object_mm": lens.object_mm,
        "surfaces": len(lens.surfaces),
        "wavelengths_um": lens.wavelengths_um,
        "glasses": [
            {"name": g.name, "catalogue": g.catalogue or None, "index": g.index(lens.primary_um)}
            for g in glasses
        ],
    }


def describe(properties: dict[str, Any]) -> list[str]:
    """Those properties and a `LensSheet`'s metrics, as lines of text."""
    glasses = [f"{g['name']} ({g['catalogue'] or 'model'})" for g in properties["glasses"]]
    lines = [
        f"focal length {properties['efl_mm']:.6g} mm, f/{properties['f_number']:.4g}, "
        f"back focus {properties['back_focus_mm']:.5g} mm, track {properties['track_mm']:.5g} mm",
        f"{properties['surfaces']} surfaces; glasses: {', '.join(glasses)}",
        f"the sensor lies {properties['sensor_behind_focus_mm']:+z.4f} mm "
        "from the best focus on axis",
        "  field   height  RMS spot  MTF50 T / S  unvignetted  illumination",
        "degrees       mm        um    cycles/mm",
    ]
    return lines + [
        f"{f['angle_deg']:7.1f} {f['image_height_mm']:8.3f} {f['rms_spot_um']:9.1f}"
        f" {f['mtf50_tangential']:6.0f} /{f['mtf50_sagittal']:4.0f}"
        f" {f['unvignetted_share']:12.0%} {f['relative_illumination']:13.0%}"
        for f in properties["fields"]
    ]


def describe_profile(profile: CameraProfile) -> list[str]:
    """How a traced lens will autofocus."""
    assert profile.traced and profile.disparity_per_dioptre
    width, height = profile.traced.sensor_mm
    gains = np.array(profile.gain_map) * profile.disparity_per_dioptre
    curvature = np.abs(np.array(profile.offset_map) / gains).max()
    return [
        f"{profile.focal_length_mm:.4g} mm, f/{profile.f_number:.3g} on {width:g} x {height:g} mm, "
        f"focusing to {1 / profile.lens_range[1]:.3g} m",
        f"blur {profile.blur_px_per_dioptre:.3g} px per dioptre, "
        f"so sharp within {profile.focus_tolerance:.2g} dioptre",
        f"disparity {profile.disparity_per_dioptre:.3g} px per dioptre in the middle, "
        f"and from {gains.min():.3g} to {gains.max():.3g} over the field",
        f"over the field, the views agree up to {curvature:.2g} dioptre from the middle's focus",
    ]
