"""Measuring one camera unit: gather `Evidence`, then fit a profile to it.

evidence = Evidence()
gather(evidence, camera, lens, profile, target)    # or read_evidence(paths, profile)
calibrate(evidence, profile).profile.save("unit.toml")
"""

from afcore.calibration.evidence import Evidence
from afcore.calibration.fitting import Calibration, calibrate
from afcore.calibration.mtf import slanted_edge_mtf
from afcore.calibration.procedure import Target, gather
from afcore.calibration.recorded import read_evidence
from afcore.calibration.results import UnsupportedError

__all__ = [
    "Calibration",
    "Evidence",
    "Target",
    "UnsupportedError",
    "calibrate",
    "gather",
    "read_evidence",
    "slanted_edge_mtf",
]
