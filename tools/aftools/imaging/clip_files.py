"""`afcore deblur` on a clip: reading its frames and writing one result for each."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from afcore.errors import InputError
from afcore.imaging.pair import DualPixelPair, check_size
from afcore.imaging.video.deblurrer import VideoDeblurrer, check_frame_size
from afcore.io.clips import FolderClip, RecordedClip
from afcore.io.outputs import NewPath, check_folder
from afcore.io.picture_formats import PICTURE_FORMATS
from afcore.io.pictures import read_pair, write_picture
from afcore.io.stack import Views
from afcore.profile import CameraProfile
from aftools.common.options import print_notes, profile_with
from aftools.common.profile_checks import fit_to_views
from aftools.common.workers import progress
from aftools.imaging.pair_files import PairFiles

Clip = FolderClip | RecordedClip


def deblur_clip(files: PairFiles, folder: Path, deblurrer: VideoDeblurrer) -> dict[str, Any]:
    """Write `NAME.tif` for each pair, and sum the job up. A recording is `files.left` alone."""
    notes: list[str] = []
    is_recorded = not files.left.is_dir()
    clip = (
        RecordedClip(files.left, notes)
        if is_recorded
        else FolderClip(files.left, files.right, notes)
    )
    check_size(f"each frame of {files.left}", clip.shape)
    check_frame_size(f"each frame of {files.left}", clip.shape)
    outputs = _outputs(folder, clip, files)
    print_notes(notes)
    camera, prepared = _describe(clip, files)
    check_folder(folder)

    cuts = []
    with progress("frames", len(outputs)) as advance:
        for name, path, views in zip(clip.names, outputs, clip, strict=False):
            sharp: Any = np.zeros(views[0].shape, np.float32)
            if not _is_black(views, camera.black_level):
                try:
                    sharp = deblurrer.step(prepared(*views))
                except InputError as error:
                    raise InputError(f"frame {name}: {error}") from error
                cuts += [name] * deblurrer.was_cut
            write_picture(path, sharp, is_result=True)
            advance()
    height, width = clip.shape[:2]
    return {
        "output": str(folder),
        "frames": len(outputs),
        "width": width,
        "height": height,
        "cuts": cuts,
    }


def _outputs(folder: Path, clip: Clip, files: PairFiles) -> list[NewPath]:
    if folder.is_file() or (folder.suffix.lower() in PICTURE_FORMATS and not folder.is_dir()):
        raise InputError(f"a clip is written into a folder, and {folder} names a file")
    if folder.exists() and any(folder.samefile(source) for source in (files.left, files.right)):
        raise InputError(f"will not write among the views in {folder}; name another folder")
    outputs = [NewPath(folder / f"{name}.tif") for name in clip.names]
    if taken := [path for path in outputs if path.exists()]:
        raise InputError(f"will not write over {taken[0]}: remove it, or name another folder")
    return outputs


def _describe(clip: Clip, files: PairFiles) -> tuple[CameraProfile, Callable[..., DualPixelPair]]:
    """The camera, and how to prepare each pair. Levels, gamma and split hold for the whole clip."""
    base = clip.profile if isinstance(clip, RecordedClip) else None
    levels = {"black_level": files.black_level, "white_level": files.white_level}
    camera = profile_with(files.profile, base, split=files.split and files.split.lower(), **levels)
    gamma = files.gamma
    if isinstance(clip, RecordedClip):
        notes: list[str] = []
        camera = fit_to_views(camera, clip.shape, notes)
        print_notes(notes)
        if all(_is_black(views, camera.black_level) for views in clip):
            raise InputError(f"{files.left} holds nothing above the black level")
    else:
        lit = (p for p in clip.pairs if not _is_black(read_pair(*p), camera.black_level))
        left, right = next(lit, clip.pairs[0])
        # A frame in focus does not show the split, so later ones are asked too.
        later = [read_pair(*clip.pairs[n], grey=True) for n in (len(clip.pairs) // 2, -1)]
        later = [views for views in later if not _is_black(views, camera.black_level)]
        first = replace(files, left=left, right=right).read(later)
        camera, gamma = first.profile, first.gamma
    flat = read_pair(*files.flat) if files.flat else None
    return camera, partial(DualPixelPair, profile=camera, gamma=gamma, flat=flat)


def _is_black(views: Views, black_level: float) -> bool:
    return any(view.max() <= black_level for view in views)
