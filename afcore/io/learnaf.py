"""The layout of the Learning to Autofocus data set (Herrmann et al., CVPR 2020)."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from afcore.checks import check_number
from afcore.errors import InputError
from afcore.frame import Floats, Pixels
from afcore.io.atomic import atomic_path
from afcore.io.names import natural_key, visible_entries
from afcore.io.pictures import list_pages, read_picture, write_picture
from afcore.io.small_files import read_small_file
from afcore.io.stack import DIOPTRES, Slice, Stack, Views
from afcore.profile import CameraProfile

# fmt: off
FOCUS_DISTANCES_MM = (
    3910.92, 2289.27, 1508.71, 1185.83, 935.91, 801.09, 700.37, 605.39, 546.23, 486.87,
    447.99, 407.40, 379.91, 350.41, 329.95, 307.54, 291.72, 274.13, 261.53, 247.35,
    237.08, 225.41, 216.88, 207.10, 198.18, 191.60, 183.96, 178.29, 171.69, 165.57,
    160.99, 155.61, 150.59, 146.81, 142.35, 138.98, 134.99, 131.23, 127.69, 124.99,
    121.77, 118.73, 116.40, 113.63, 110.99, 108.47, 106.54, 104.23, 102.01,
)
# fmt: on
POSITIONS = tuple(1000 / distance for distance in FOCUS_DISTANCES_MM)
CAMERAS = ("center", "left", "right", "top", "bottom")
FAR_M = 100.0
NEAR_CANDIDATES_M = (0.2, 0.1)
"""The near ends of the depth scale that others' loaders use."""
DEPTH_SHRINK = 4
PUBLIC_PROFILE = CameraProfile(
    name="Learning to Autofocus",
    black_level=1024,
    white_level=16368,
    split="vertical",
    lens_range=(POSITIONS[0], POSITIONS[-1]),
)

DESCRIPTION_FILE, PROFILE_FILE = "afcore-set.json", "profile.toml"
_DESCRIPTION_VERSIONS = (1, 2)  # the second adds the stretch
_SIDES = ("left", "right")


def depth_to_dioptres(code: float, near_m: float) -> float:
    """What a depth value from 0 to 255 means. The scale is linear in dioptres."""
    return 1 / near_m - (1 / near_m - 1 / FAR_M) * code / 255


def dioptres_to_depth(dioptres: Floats, near_m: float) -> Pixels:
    """The 8-bit depth map of these distances."""
    codes = 255 * (1 / near_m - dioptres) / (1 / near_m - 1 / FAR_M)
    return np.asarray(np.clip(np.rint(codes), 0, 255), np.uint8)


def is_learnaf(folder: Path) -> bool:
    """Whether a folder is the root of a set, or of one split of it."""
    return any((folder / f"raw_up_{side}_pd").is_dir() for side in _SIDES)


@dataclass(frozen=True)
class LearnafStack:
    """One camera's sweep of one scene."""

    root: Path
    scene: str
    camera: str = "center"

    @property
    def name(self) -> str:
        """Its name within the set."""
        return f"{self.scene}/{self.camera}"

    @property
    def depth_path(self) -> Path:
        """The 8-bit depth map."""
        return self.root / "merged_depth" / self.scene / f"result_merged_depth_{self.camera}.png"

    @property
    def confidence_path(self) -> Path:
        """The depth map's confidence, from 0 to 1."""
        return self.root / "merged_conf" / self.scene / f"result_merged_conf_{self.camera}.exr"

    @property
    def stretch(self) -> float:
        """True dioptres over the layout's: under 1 for a simulated lens of shorter travel."""
        return _read_scales(self.root)[1]

    def view_path(self, side: str, slice_folder: str) -> Path:
        """One view of one slice."""
        folder = self.root / f"raw_up_{side}_pd" / self.scene / slice_folder
        return folder / f"result_up_pd_{side}_{self.camera}.png"

    def files(self) -> list[Path]:
        """Every file that it should have."""
        folders = sorted(_slice_folders(self.root, self.scene).values())
        views = [self.view_path(side, folder) for folder in folders for side in _SIDES]
        return [self.depth_path, self.confidence_path, *views]

    def open(self) -> Stack:
        """Its 49 slices, from headers alone."""
        folders = _slice_folders(self.root, self.scene)
        if missing := [k for k in range(len(POSITIONS)) if k not in folders]:
            scene = self.root / "raw_up_left_pd" / self.scene
            raise InputError(f"{scene} has no slice {missing[0]} of 0 to {len(POSITIONS) - 1}")
        slices = []
        for number, position in enumerate(np.multiply(POSITIONS, self.stretch).tolist()):
            paths = [self.view_path(side, folders[number]) for side in _SIDES]
            name = paths[0].relative_to(self.root).as_posix()
            slices.append(Slice(name, position, tuple(list_pages(path)[0] for path in paths)))
        return Stack(tuple(slices), "the data set's focus distances", unit=DIOPTRES)

    def read_depth(self) -> tuple[Pixels, Pixels]:
        """Depth values and their confidence, which is 1 everywhere if the set has none."""
        depth = read_picture(self.depth_path, grey=True)
        if depth.dtype != np.uint8:
            raise InputError(f"{self.depth_path} is {depth.dtype}, but depth maps are 8-bit")
        if not (self.root / "merged_conf").is_dir():
            return depth, np.ones(depth.shape, np.float32)
        return depth, read_picture(self.confidence_path, grey=True)

    def write_slice(self, number: int, views: Views) -> None:
        """Write one slice's left and right views."""
        for side, view in zip(_SIDES, views, strict=True):
            write_picture(_with_folder(self.view_path(side, str(number))), view)

    def write_depth(self, depth: Pixels, confidence: Floats) -> None:
        """Write the labels."""
        write_picture(_with_folder(self.confidence_path), confidence.astype(np.float32))
        write_picture(_with_folder(self.depth_path), depth)


def find_stacks(root: Path) -> Iterator[LearnafStack]:
    """Every scene and camera that has a view in the set."""
    sides = [folder for side in _SIDES if (folder := root / f"raw_up_{side}_pd").is_dir()]
    scenes = {entry.name for side in sides for entry in visible_entries(side) if entry.is_dir()}
    for scene in sorted(scenes, key=lambda name: (natural_key(name), name)):
        first = [_slice_folders(root, scene).get(number, "") for number in (0, 1)]
        stacks = [LearnafStack(root, scene, camera) for camera in CAMERAS]
        # A scene with no views at all still gives one stack, which names what is missing.
        yield from [
            stack
            for stack in stacks
            if any(stack.view_path(side, folder).exists() for side in _SIDES for folder in first)
        ] or stacks[:1]


def read_description(root: Path) -> tuple[CameraProfile, float | None]:
    """A set's profile, and the near end of its depth scale if it says."""
    profile = PUBLIC_PROFILE
    if (root / PROFILE_FILE).is_file():
        profile = CameraProfile.load(root / PROFILE_FILE)
    return profile, _read_scales(root)[0]


def _read_scales(root: Path) -> tuple[float | None, float]:
    """The near end of the depth scale, and the stretch."""
    if not (path := root / DESCRIPTION_FILE).is_file():
        return None, 1.0
    data = read_small_file(path)
    try:
        description = json.loads(data)
        if description["version"] not in _DESCRIPTION_VERSIONS:
            raise ValueError("its version is not one this afcore reads; upgrade afcore")
        near_m = check_number("near_m", description["near_m"], 1e-3, FAR_M / 2)
        return near_m, check_number("stretch", description.get("stretch", 1), 1e-5, 1)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"cannot read {path}: {error}") from error


def write_description(
    root: Path, profile: CameraProfile, near_m: float, stretch: float = 1.0
) -> None:
    """Mark a set as simulated, with what the public one leaves to be guessed."""
    replace(profile, picture_size=None).save(_with_folder(root / PROFILE_FILE))
    description = {"version": 1, "simulated": True, "near_m": near_m}
    if stretch != 1:
        description |= {"version": 2, "stretch": stretch}
    with atomic_path(root / DESCRIPTION_FILE) as temporary:
        temporary.write_text(json.dumps(description) + "\n", encoding="utf-8")


def _slice_folders(root: Path, scene: str) -> dict[int, str]:
    """By slice number. They are named `7`, `07` or `slice_07`."""
    scenes = [root / f"raw_up_{side}_pd" / scene for side in _SIDES]
    names = [
        entry.name for folder in scenes if folder.is_dir() for entry in visible_entries(folder)
    ]
    numbers = {name: name.lower().removeprefix("slice_") for name in names}
    return {int(number): name for name, number in numbers.items() if number.isdecimal()}


def _with_folder(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
