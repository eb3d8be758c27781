"""Real lenses: Zemax prescriptions, and rays through them. Lengths are in millimetres.

    lens = read_zmx("triplet.zmx")
    rays = trace(lens, aim(lens, field_deg=[0, 10], pupil=pupil_points(256)))

Rays and catalogue glasses need the `optics` extra. optiland is imported by the first trace.
"""

from afsim.lenses.aiming import aim, field_angles_deg, pupil_points
from afsim.lenses.catalogues import supplied_glasses
from afsim.lenses.glass import Glass
from afsim.lenses.prescription import Prescription, Surface
from afsim.lenses.rays import Launch, Rays, Shape
from afsim.lenses.tracer import trace
from afsim.lenses.zmx_reader import read_zmx
from afsim.lenses.zmx_writer import write_zmx

__all__ = [
    "Glass",
    "Launch",
    "Prescription",
    "Rays",
    "Shape",
    "Surface",
    "aim",
    "field_angles_deg",
    "pupil_points",
    "read_zmx",
    "supplied_glasses",
    "trace",
    "write_zmx",
]
