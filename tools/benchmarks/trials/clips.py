"""Rendered dual-pixel clips with their truth, since we have no real ones, and their scores."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from afcore.frame import DISPLAY_GAMMA, Floats
from afcore.imaging.pair import DualPixelPair
from afcore.imaging.planes import Matrix, Pixels, warped
from afcore.io.pictures import read_picture
from afsim import textures

BLACK, WHITE = 1024, 16383
PIXEL4_BLUR_PX = 21.0
SETTLED = 7
"""Scores start at this frame, the eighth."""

_MEAN_LIGHT = 0.1  # of the white level
_READ_NOISE_E = 2.0
_MARGIN_PX = 24
_FINE = 4
_OUTLINE_PX = 12
_TRAIL_FRAMES = 4
_GHOST_SIGMA_PX = 3.0

Kernels = Callable[[float], Floats]


@dataclass(frozen=True)
class Action:
    """What happens in a clip. Lengths are pixels, and rates are for one frame."""

    blur_px: float = 16.0
    lens_px: float = 0.0
    """The change of every blur. The picture breathes with it."""
    shake_px: float = 0.0
    """The deviation of each step of the camera, which also rolls."""
    subject_px: float | None = None
    """The speed of a subject in front, if there is one."""
    subject_blur_px: float = 8.0


ACTIONS = {
    "tripod": Action(),
    "shake": Action(shake_px=2),
    "shake, in focus": Action(blur_px=0, shake_px=2),
    "moving subject": Action(shake_px=1, subject_px=6.3),
    "lens leaving focus": Action(blur_px=8, lens_px=0.8, shake_px=1),
    "lens nearing focus": Action(blur_px=22, lens_px=-0.8, shake_px=1),
    "all at once": Action(blur_px=20, lens_px=-0.5, shake_px=2, subject_px=4.4, subject_blur_px=12),
}


class Shot(NamedTuple):
    """One frame and its truth."""

    views: Pixels
    sharp: Floats
    to_scene: Matrix
    subject: Floats
    """How much of each pixel the subject covers."""

    def pair(self) -> DualPixelPair:
        """As the camera's levels describe it."""
        return DualPixelPair(self.views[0], self.views[1], black_level=BLACK, white_level=WHITE)


def photograph(path: Path) -> Floats:
    """Linear light with a mean of 1."""
    light = (read_picture(path, grey=True) / np.float32(255)) ** np.float32(DISPLAY_GAMMA)
    return np.asarray(light / light.mean())


def pixel4_kernels(data: Path, place: int) -> Kernels:
    """The measured pair at one of 48 places, centred, and resampled to any blur."""
    folder = data / "pixel4" / "calibration"
    pair = [np.load(folder / f"blur_kernels_{side}.npy")[place] for side in ("left", "right")]
    pair = [np.float32(view / view.sum()) for view in pair]
    centre = np.array(ndimage.center_of_mass(pair[0] + pair[1]))[::-1]

    def kernels(blur_px: float) -> Floats:
        scale = math.copysign(max(abs(blur_px), 1), blur_px) / PIXEL4_BLUR_PX
        side = 2 * math.ceil(0.8 * abs(blur_px)) + 3
        step = 1 / (scale * _FINE)
        to_view = np.column_stack([step * np.eye(2), centre - step * (_FINE * side - 1) / 2])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        fine = [cv2.warpAffine(view, to_view, (_FINE * side,) * 2, flags=flags) for view in pair]
        views = np.reshape(fine, (2, side, _FINE, side, _FINE)).sum(axis=(2, 4))
        return np.asarray(views / views.sum(axis=(1, 2), keepdims=True))

    return kernels


def render_clip(
    scene: Floats,
    kernels: Kernels,
    action: Action,
    frames: int,
    shape: tuple[int, int] = (256, 384),
    electrons: float = 200,
    seed: int = 0,
) -> Iterator[Shot]:
    """Raw views with `electrons` in the mean pixel of each. The subject is the scene upturned."""
    rng = np.random.default_rng(seed)
    drawn = (shape[0] + 2 * _MARGIN_PX, shape[1] + 2 * _MARGIN_PX)
    inner = np.s_[..., _MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX]
    outline = textures.blob(seed, (scene.shape[0], scene.shape[1]), shape[0] / 4.5)
    pose, exposure = np.zeros(3), 0.0
    for number in range(frames):
        pose = 0.9 * pose + action.shake_px * rng.normal(0, (1, 1, 0.05))
        change_px = action.lens_px * number
        to_scene = _placed(scene.shape, drawn, pose, 1 + 5e-4 * change_px)
        sharp = _sampled(scene, to_scene, drawn)
        views, cover = _blurred(sharp, kernels(action.blur_px + change_px)), np.zeros_like(sharp)
        if action.subject_px is not None:
            travel = action.subject_px * (frames / 2 - number) * np.array([0.96, 0.28, 0])
            to_subject = _placed(scene.shape, drawn, pose + travel, 1 + 5e-4 * change_px)
            cover = warped(outline, to_subject, drawn)
            light = cover * _sampled(scene[::-1, ::-1].copy(), to_subject, drawn)
            own = kernels(action.subject_blur_px + change_px)
            views = views * (1 - _blurred(cover, own)) + _blurred(light, own)
            sharp = sharp * (1 - cover) + light
        exposure = exposure or 1 / float(views[inner].mean())
        counts = rng.poisson(np.maximum(views[inner], 0) * exposure * electrons)
        light = (counts + rng.normal(0, _READ_NOISE_E, counts.shape)) * _MEAN_LIGHT / electrons
        raw = np.rint(BLACK + light * (WHITE - BLACK)).clip(0, WHITE).astype(np.uint16)
        to_scene[:, 2] = to_scene @ (_MARGIN_PX, _MARGIN_PX, 1)
        yield Shot(raw, sharp[inner] * np.float32(exposure * _MEAN_LIGHT), to_scene, cover[inner])


def error_db(results: Sequence[Floats], shots: Sequence[Shot]) -> float:
    """The mean square error over every pixel, with no shift or gain forgiven."""
    errors = [np.mean((r - shot.sharp) ** 2) for r, shot in zip(results, shots, strict=True)]
    return float(10 * np.log10(np.mean(errors)))


def flicker(results: Sequence[Floats], shots: Sequence[Shot]) -> float:
    """The RMS change of the result between frames, along the background's true motion.

    The subject and its blurred outline move otherwise, and are left out.
    """
    changes = []
    for number in range(1, len(shots)):
        before, now = shots[number - 1 : number + 1]
        motion, shape = np.linalg.inv(before.to_scene) @ now.to_scene, now.sharp.shape
        earlier = warped(results[number - 1], motion, shape, cv2.INTER_LANCZOS4)
        near = cv2.dilate(now.subject + before.subject, np.ones((2 * _OUTLINE_PX + 1,) * 2))
        is_background = near == 0
        change = results[number] - earlier
        changes.append(np.mean(change[8:-8, 8:-8][is_background[8:-8, 8:-8]] ** 2))
    return math.sqrt(np.mean(changes))


def trail_error_db(results: Sequence[Floats], shots: Sequence[Shot]) -> float:
    """The mean square error in the subject's trail. `results` are those of the last shots."""
    errors = [np.mean(error**2) for error, _ in _trails(results, shots)]
    return float(10 * np.log10(np.mean(errors)))


def ghost_share(results: Sequence[Floats], shots: Sequence[Shot]) -> float:
    """How much of what the trail showed in the last frames is still in it. Averaging leaves 1."""
    errors, ghosts = (np.concatenate(part) for part in zip(*_trails(results, shots), strict=True))
    return float(errors @ ghosts / (ghosts @ ghosts))


def _trails(results: Sequence[Floats], shots: Sequence[Shot]) -> Iterator[tuple[Floats, Floats]]:
    """Where the subject lately was and no longer is: the error, and that of an aligned average."""
    for number, result in enumerate(results, len(shots) - len(results)):
        now, covers, lights = shots[number], [], []
        for before in shots[number - _TRAIL_FRAMES : number]:
            motion = np.linalg.inv(before.to_scene) @ now.to_scene
            covers.append(warped(before.subject, motion, result.shape))
            lights.append(warped(before.sharp, motion, result.shape, cv2.INTER_LANCZOS4))
        is_trail = (np.max(covers, axis=0) > 0.5) & (now.subject == 0)
        ghost = cv2.GaussianBlur(np.mean(lights, axis=0) - now.sharp, (0, 0), _GHOST_SIGMA_PX)
        yield (result - now.sharp)[is_trail], ghost[is_trail]


def wiener_gain_db(
    shots: Sequence[Shot], kernels: Kernels, action: Action, electrons: float
) -> float:
    """What the ideal linear filter gains from all frames so far, over that of the newest alone.

    It knows the kernels, the motion and the scene's spectrum, and has no subject to contend with.
    """
    sharp = shots[SETTLED].sharp
    taper = np.outer(*(np.hanning(side) for side in sharp.shape))
    power = np.abs(np.fft.fft2((sharp - sharp.mean()) * taper)) ** 2 / np.sum(taper**2)
    power = ndimage.uniform_filter(power, 7, mode="wrap")
    blurs = action.blur_px + action.lens_px * np.arange(len(shots))
    passed = np.array([np.sum(np.abs(np.fft.fft2(kernels(b), sharp.shape)) ** 2, 0) for b in blurs])
    snr = passed * power * electrons / _MEAN_LIGHT**2
    alone, together = (np.mean(power / (1 + s[SETTLED:])) for s in (snr, snr.cumsum(axis=0)))
    return float(10 * np.log10(alone / together))


def _placed(source: tuple[int, ...], drawn: tuple[int, int], pose: Floats, zoom: float) -> Matrix:
    middle = np.array(drawn[::-1]) / 2
    matrix = np.vstack([cv2.getRotationMatrix2D(middle.tolist(), pose[2], zoom), [0, 0, 1]])
    matrix[:2, 2] += np.array(source[::-1]) / 2 - middle + pose[:2]
    return matrix


def _sampled(plane: Floats, matrix: Matrix, shape: tuple[int, int]) -> Floats:
    flags = cv2.INTER_LANCZOS4 | cv2.WARP_INVERSE_MAP
    moved = cv2.warpAffine(plane, matrix[:2], shape[::-1], None, flags, cv2.BORDER_REFLECT)
    return np.asarray(moved)


def _blurred(plane: Floats, kernels: Floats) -> Floats:
    return np.array([cv2.filter2D(plane, -1, kernel[::-1, ::-1].copy()) for kernel in kernels])
