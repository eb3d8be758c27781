"""The share of `AnccDefocus`'s tile errors that lie within two sigma, on simulated pairs."""

import numpy as np

from afcore import AnccDefocus
from afsim import Scene, SimulatedModule
from aftools.episodes.pictures import Pictures

_FRAMES = 200


def main() -> None:
    """Subject and lens fall anywhere in the travel, and the profile has the true gain."""
    pictures = Pictures.held_out()
    print(f"Simulated, on {pictures}")
    for light in (1000, 30, 5):
        scores: list[float] = []
        for seed in range(_FRAMES):
            rng = np.random.default_rng(seed)
            scene = Scene.flat(pictures.draw(rng), rng.uniform(0, 12))
            module = SimulatedModule(scene, seed=seed, start=rng.uniform(0, 12), light=light)
            found = AnccDefocus(module.profile).estimate(module.camera.read(), grid=(3, 4))
            errors = np.abs(found.defocus - module.defocus()) / found.sigma
            scores.extend(errors[np.isfinite(found.sigma)])
        within = np.mean(np.array(scores) < 2)
        answered = len(scores) / (12 * _FRAMES)
        print(f"{light:5} electrons: {within:.1%} within two sigma; {answered:.0%} of tiles answer")


if __name__ == "__main__":
    main()
