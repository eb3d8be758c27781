"""DOEs designed for a target pattern, beside Gerchberg and Saxton's at its best settings."""

import numpy as np

from afmodels.assist.training.design import design_doe, pattern_error, polished
from afmodels.assist.training.scenes import scattered_dots
from afsim import textures
from trials.assist.gerchberg_saxton import gerchberg_saxton

SIDE, STEPS = 128, 400


def main() -> None:
    shape = (SIDE, SIDE)
    lines = np.zeros(shape, np.float32)
    lines[16:-16:8, 16:-16] = 1
    targets = {
        "dots": scattered_dots(np.random.default_rng(1), shape, 5),
        "lines": lines,
        "picture on black": np.pad(textures.still_life(1, (SIDE // 2,) * 2), SIDE // 4),
        "picture, whole field": textures.still_life(2, shape),
    }
    print("RMS gap from the target at equal power, in 16 levels")
    for name, target in targets.items():
        ours = pattern_error(polished(design_doe(target, STEPS), target, STEPS), target)
        plain, *helped = (
            pattern_error(gerchberg_saxton(target, 2 * STEPS, gradual, feedback), target)
            for gradual, feedback in ((False, 0), (True, 0), (True, 0.5), (True, 0.9))
        )
        print(f"{name:22}ours {ours:.4f}, plain {plain:.4f}, at its best {min(plain, *helped):.4f}")


if __name__ == "__main__":
    main()
