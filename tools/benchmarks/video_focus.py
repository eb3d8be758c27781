"""Continuous mode as it shows in a film, beside libcamera, and what tracking costs."""

import argparse
import sys
import time

import numpy as np

from afcore import Autofocus, CameraProfile, Frame
from afsim import textures
from aftools.episodes import Libcamera, Ours, Pictures
from aftools.episodes.video import SHOTS, ClipScore, film

# At its best of these. The first is tuned for a still subject, and the last for a moving one.
_BASELINES = (Libcamera("normal"), Libcamera("fast"), Libcamera("fast", loop_gain=0.8))
_MOST_TRACKING_MS = 1.0


def describe(score: ClipScore) -> str:
    return (
        f"{score.sharp:6.1%} {score.false_locks:6.2%} {score.beyond:6.2f} "
        f"{score.travel:6.2f} {score.step:5.2f}"
    )


def tracking_ms() -> float:
    """The median CPU time that `track` adds to a 1080p frame."""
    picture = np.tile(200 * textures.dead_leaves(0, (270, 320)), (4, 7)).astype(np.uint16)
    times: dict[bool, list[float]] = {False: [], True: []}
    profile = CameraProfile(black_level=0)
    both = {
        on: Autofocus(profile, mode="manual", window=(0.4, 0.35, 0.2, 0.3), track=on)
        for on in times
    }
    for index in range(100):
        frame = Frame(index, index * 33_333_333, 1.0, image=picture[:, 3 * index :][:, :1920])
        for on, controller in both.items():
            started = time.thread_time()
            controller.step(frame)
            times[on].append(time.thread_time() - started)
    # In manual mode only the tracking one measures at all, so this is an upper bound.
    return float(1000 * (np.median(times[True]) - np.median(times[False])))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shots", nargs="*", default=list(SHOTS), help=", ".join(SHOTS))
    parser.add_argument("--clips", type=int, default=12)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--baseline-clips", type=int, default=3, help="for each of its settings")
    options = parser.parse_args()
    if unknown := set(options.shots) - set(SHOTS):
        parser.error(f"unknown shots: {', '.join(sorted(unknown))}")
    pictures, seeds = Pictures.held_out(), range(options.seed, options.seed + options.clips)
    print(f"Simulated: {options.clips} clips of 6 s a row from seed {options.seed}, on {pictures}.")
    print(f"libcamera has the first {options.baseline_clips}, at the best of its settings.")
    print(" " * 16 + " | ".join([" sharp  false beyond travel  step"] * 2), " afcore | libcamera")
    missed = False
    for name in options.shots:
        shot = SHOTS[name]
        ours = ClipScore.of([film(shot, Ours(), seed, pictures) for seed in seeds])
        has_phase = shot.evidence in ("pair", "pi")
        theirs = [
            ClipScore.of([film(shot, each, n, pictures) for n in seeds[: options.baseline_clips]])
            for each in (_BASELINES if options.baseline_clips != 0 else ())[: 2 + has_phase]
        ]
        best = describe(max(theirs, key=lambda score: score.sharp)) if theirs else ""
        misses = ours.misses(shot)
        missed |= bool(misses)
        note = f"  MISSED {', '.join(misses)}" if misses else ""
        print(f"{name:16}{describe(ours)} | {best}{note}", flush=True)
    cost = tracking_ms()
    print(f"Tracking adds at most {cost:.2f} ms of CPU time at 1080p; the target is under 1")
    return int(missed or cost >= _MOST_TRACKING_MS)


if __name__ == "__main__":
    sys.exit(main())
