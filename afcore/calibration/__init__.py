"""Measuring one camera unit: gather `Evidence`, then fit a profile to it.

evidence = Evidence()
gather(evidence, camera, lens, profile, target)    # or read_evidence(paths, profile)
calibrate(evidence, profile).profile.save("unit.toml")
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
