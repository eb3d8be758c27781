"""A lens in section, with its rays."""

import numpy as np
from matplotlib.axes import Axes

from afcore.frame import Floats
from afsim.lenses import Prescription, aim, field_angles_deg, trace

FIELD_COLOURS = ("#0b6fd6", "#2e9e5b", "#d9730d", "#8e44ad", "#c0392b")

_GLASS, _OUTLINE = "#dbe9f6", "#34495e"
_FAN = np.stack([np.zeros(201), np.linspace(-1, 1, 201)])
_DRAWN_RAYS = 5


def shown_fields_deg(lens: Prescription) -> Floats:
    """The lens's fields with its axis, rising, and thinned to as many as there are colours."""
    angles = np.unique(np.append(field_angles_deg(lens), 0).round(6))
    places = np.linspace(0, len(angles) - 1, len(FIELD_COLOURS)).round().astype(int)
    return np.asarray(angles[np.unique(places)])


def draw_layout(axes: Axes, lens: Prescription) -> None:
    """Glass, the stop, the sensor, and a fan across what vignetting leaves of each field's beam."""
    angles = shown_fields_deg(lens)
    launch = aim(lens, angles, _FAN)
    rays = trace(lens, launch, [lens.primary_um], record=True)
    assert rays.hits is not None
    vertices = np.cumsum([0, *(surface.thickness_mm for surface in lens.surfaces)])
    y, z = rays.hits[:, 1, :, 0], rays.hits[:, 2, :, 0] + vertices[:-1, None, None]
    reach = np.abs(y).max(axis=(1, 2))
    _draw_glass(axes, lens, vertices, reach)

    # Rays that went back to a dummy surface are straight all the same, so only bends are drawn.
    bends = np.flatnonzero(np.diff(lens.indices(lens.primary_um), prepend=1))
    start_mm = min(z.min(), 0) - 0.08 * lens.track_mm
    for field, (angle, colour) in enumerate(zip(angles, FIELD_COLOURS, strict=False)):
        passed = np.flatnonzero(rays.weight[field, 0])
        chosen = passed[np.linspace(0, len(passed) - 1, min(len(passed), _DRAWN_RAYS), dtype=int)]
        slope = launch.direction[1, field] / launch.direction[2, field]
        first = launch.position_mm[1, field] + start_mm * slope
        heights = np.vstack([first, y[bends, field], rays.y_mm[field, 0]])
        depths = np.vstack([0 * first + start_mm, z[bends, field], 0 * first + vertices[-1]])
        axes.plot(depths[:, chosen], heights[:, chosen], color=colour, linewidth=0.7)
        axes.plot([], color=colour, label=f"{angle:.1f}°")

    for side in (-1, 1):
        blade = side * (reach[lens.stop] + np.array([0, 0.12 * reach.max()]))
        axes.plot([z[lens.stop].max()] * 2, blade, color="black", linewidth=2)
    sensor_mm = max(np.abs(rays.y_mm).max(), 0.1 * reach.max())
    axes.plot([vertices[-1]] * 2, [-sensor_mm, sensor_mm], color="black", linewidth=2)
    axes.set(xlabel="mm", ylabel="mm")
    axes.set_aspect("equal", adjustable="datalim")
    axes.spines[["top", "right"]].set_visible(False)


def _draw_glass(axes: Axes, lens: Prescription, vertices: Floats, reach: Floats) -> None:
    for front, surface in enumerate(lens.surfaces[:-1]):
        if surface.glass is None:
            continue
        faces = []
        rim = 1.03 * max(reach[front : front + 2])
        for number, way in ((front, 1), (front + 1, -1)):
            # An asphere means nothing beyond its rays, so a flat flange runs on to the rim.
            heights = way * np.linspace(-1, 1, 161) * rim
            sag = lens.surfaces[number].sag(np.minimum(np.abs(heights), reach[number]))
            faces.append([vertices[number] + sag, heights])
        axes.fill(*np.concatenate(faces, axis=1), facecolor=_GLASS, edgecolor=_OUTLINE, lw=0.8)
