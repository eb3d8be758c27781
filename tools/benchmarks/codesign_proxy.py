"""The lens proxy beside the tracer: how alike their PSFs are, and how much sooner they come."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from afmodels.codesign import Limits
from afmodels.codesign.bench import Bench
from afmodels.codesign.fidelity import check_proxy
from afmodels.codesign.imaging import Camera, Optics, render_psfs
from afmodels.codesign.lens_proxy import LensProxy, Region
from afmodels.codesign.survey import JUDGING_RAYS, traced_optics
from afsim import SensorSpec
from afsim.lenses import read_zmx
from aftools.common.captures import DATA

FIELDS = np.linspace(0, 1, 16)  # as many as a step of the picture task asks for


def psf_us(optics: Callable[[], Optics], camera: Camera, repeats: int) -> float:
    """CPU time for each RGB PSF of a new design."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        render_psfs(optics()(FIELDS), camera.f_number, camera.pixel_um)
        times.append(time.process_time() - began)
    return 1e6 * float(np.median(times)) / len(FIELDS)


def compare(file: str) -> None:
    bench, rng = Bench(read_zmx(DATA / "lenses" / file), Limits()), np.random.default_rng(1)
    camera = Camera(bench.space.start.f_number, bench.pixel_um, SensorSpec())
    region = Region.around(bench, np.zeros(bench.space.size), bench.pixel_um, rng)
    proxy = LensProxy(region, rng)
    print(f"  {check_proxy(region, proxy, camera, rng, designs=25)}")
    (offset,) = region.draw(rng, 1)
    lens = bench.space.lens(region.designs(offset))
    quick_us = psf_us(lambda: partial(proxy, torch.from_numpy(offset).float()), camera, 200)
    for rays in (JUDGING_RAYS, bench.rays):
        traced_us = psf_us(partial(traced_optics, lens, bench.widest_deg, rays), camera, 5)
        print(
            f"  proxy {quick_us:.0f} us, tracer with {rays} rays {traced_us:.0f} us: "
            f"{traced_us / quick_us:.0f} times"
        )


def main() -> None:
    torch.set_num_threads(1)
    for file in ("2453260.zmx", "7558005a.zmx"):
        print(file)
        compare(file)


if __name__ == "__main__":
    main()
