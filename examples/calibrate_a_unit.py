"""Calibrate one camera unit on a bench, and save its profile.

Give a rig file as the argument, or nothing for the simulated bench.
"""

import sys

from afcore.calibration import Evidence, calibrate, gather
from aftools.rig.opening import open_bench

evidence = Evidence()
with open_bench(sys.argv[1] if len(sys.argv) > 1 else "sim") as bench:
    gather(evidence, bench.camera, bench.lens, bench.profile, target=bench)

result = calibrate(evidence, bench.profile)
result.profile.save("unit.toml")
for key, estimate in result.estimates.items():
    print(f"{key}: {estimate.value:.3g}, standard error {estimate.sigma:.2g}")
