"""Fusion from start to finish."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from enum import StrEnum
from functools import partial

import numpy as np

from afcore.checks import check_choice, check_count
from afcore.errors import InputError
from afcore.imaging.fusion.alpha import Layer, join_alpha, split_alpha
from afcore.imaging.fusion.blending import blend
from afcore.imaging.fusion.decision import DecisionModel
from afcore.imaging.fusion.defects import Defects, confirm, find_suspects
from afcore.imaging.fusion.depth import depth_map
from afcore.imaging.fusion.evidence import Evidence
from afcore.imaging.fusion.frames import Frames, Progress, Source
from afcore.imaging.fusion.mending import Mender
from afcore.imaging.fusion.pyramid import fuse_pyramids
from afcore.imaging.fusion.registration import Align, Placement, register
from afcore.imaging.fusion.result import Fused, common_area
from afcore.imaging.fusion.spool import Spool
from afcore.imaging.fusion.survey import survey_frames
from afcore.imaging.fusion.weights import pair_weights, stack_weights
from afcore.imaging.planes import block_to_pixel, warped
from afcore.io.atomic import PathLike


class Method(StrEnum):
    """How the sharp parts are chosen."""

    SELECT = "select"
    """Per pixel, with the decision cleaned along the picture's edges."""
    PYRAMID = "pyramid"
    """Per size of detail, for hair and transparent subjects."""
    NETWORK = "network"
    """As `SELECT`, with the decision corrected by a model."""


def fuse(
    source: Source,
    *,
    method: str | None = None,
    model: DecisionModel | None = None,
    align: str | bool = "auto",
    even_exposure: bool = True,
    reference: int | None = None,
    crop: bool = False,
    depth: bool = False,
    progress: Progress | None = None,
    scratch: PathLike | None = None,
) -> Fused:
    """One sharp picture from a focal stack: a folder, files, or arrays in order of focus.

    The method is `select`, or `network` if there is a model. The picture has the geometry of frame
    number `reference`, by default the narrowest view. Its borders come from the frames that reach
    them, unless `crop` cuts them off. Files are read twice and never held together; small working
    copies go to the folder `scratch`, by default the system's temporary one.

    The last of two or four channels is alpha. Transparent pixels are left out, and the result is
    as opaque as the most opaque frame. Each channel of a microscope's z-stack is fused on its own;
    their mean gives the alignment that they share, and the depth.
    """
    chosen = check_choice("method", method or ("network" if model else "select"), Method)
    if (chosen is Method.NETWORK) != (model is not None):
        raise InputError(
            "the network method, and no other, takes a model: afmodels.FusionNetwork()"
        )
    if isinstance(align, bool):
        align = Align.AUTO if align else Align.NEVER
    when = check_choice("align", align, Align)
    frames = Frames.of(source, progress)
    if reference is not None:
        reference = check_count("reference", reference, 0, len(frames) - 1)

    run = partial(_fuse, chosen, model, even_exposure, crop, scratch)
    fused = run(frames, when, reference, depth)
    if not (channels := frames.stack.channels if frames.stack else ()):
        return fused
    planes = [
        run(Frames.of(one, progress), Align.NEVER, fused.reference, False, fused.placements).picture
        for one in channels
    ]
    return replace(fused, picture=np.dstack(planes), channels=len(planes))


def _fuse(
    chosen: Method,
    model: DecisionModel | None,
    even_exposure: bool,
    crop: bool,
    scratch: PathLike | None,
    frames: Frames,
    when: Align,
    reference: int | None,
    depth: bool,
    geometry: Sequence[Placement] = (),
) -> Fused:
    """`geometry` places the frames as those of another channel were."""
    with ExitStack() as stack:

        def new_spool() -> Spool:
            return stack.enter_context(Spool(scratch))

        survey = survey_frames(frames, new_spool)
        suspects = find_suspects(survey) if geometry or when is not Align.NEVER else Defects()
        placements, reference, notes = register(
            frames, survey, Mender(suspects, survey.cell), when, even_exposure, reference
        )
        if geometry:
            placements = [
                replace(g, tone=p.tone) for g, p in zip(geometry, placements, strict=True)
            ]
        area = common_area(placements if crop else [placements[reference]], frames.shape)
        defects = confirm(suspects, survey, [placement.matrix for placement in placements])
        mender = Mender(defects, survey.cell, survey.order[0])

        def read(number: int) -> Layer:
            colour, alpha = split_alpha(frames.read(number))
            return Layer(mender.frame(number, colour), alpha)

        depths = None
        if depth or chosen is not Method.PYRAMID:
            evidence = Evidence(survey, placements, mender)
            numbers = frames.counted("deciding", survey.order)
            if len(frames) == 2:
                weights = pair_weights(numbers, evidence, model)
            else:
                weights = stack_weights(numbers, evidence, new_spool(), model)
            if depth:
                depths = depth_map(frames, evidence, weights)
            confidence, is_unseen = evidence.confidence, evidence.is_unseen
            del evidence
        if chosen is Method.PYRAMID:
            layer = fuse_pyramids(frames.counted("blending", survey.order), read, placements)
        else:
            layer = blend(
                frames.each("blending", survey.order, read),
                survey.cell,
                placements,
                weights,
                confidence,
                is_unseen,
            )
    if depths is not None:
        depths = warped(depths, np.linalg.inv(block_to_pixel(survey.cell)), frames.shape)[area]
    picture = layer.colour
    if picture.dtype == np.uint16:  # 10-bit data must still end at 1023
        np.minimum(picture, 2 ** int(survey.top).bit_length() - 1, out=picture)

    return Fused(
        np.ascontiguousarray(join_alpha(layer)[area]),
        depths,
        frames.names,
        frames.positions,
        tuple(placements),
        reference,
        (area[1].start, area[0].start),
        (*(frames.stack.notes if frames.stack else ()), *survey.notes, *notes),
        frames.stack,
    )
