"""The end of a search: keep what the posterior has shown of the camera, and collapse the rest."""

from dataclasses import replace

import numpy as np

from afcore.control.camera import LearnedCamera
from afcore.control.decision import Decision, State
from afcore.control.hold import Hold
from afcore.control.posterior import Posterior
from afcore.control.readings import phase_reading
from afcore.control.regimes import Phase
from afcore.control.situation import Situation
from afcore.control.track import Track
from afcore.control.video.blur import BlurWatch
from afcore.control.video.refocus import ContrastFollower
from afcore.control.watch import ContrastWatch


def conclude(
    decision: Decision, situation: Situation, posterior: Posterior
) -> tuple[LearnedCamera, Hold]:
    """The camera as it is now known, and what is to follow `decision`."""
    now, belief, track = situation.now, situation.belief, None
    camera = now.camera.with_timing(belief.timing, now.profile)
    if situation.climb and not now.profile.has_optics and decision.state is State.FOCUSED:
        scale = now.profile.tuning.sharp_blur_px / situation.climb.tolerance
        camera = replace(now.camera, blur_px_per_dioptre=scale)
    if (regime := belief.phase.argmax()) < Phase.UNRELATED and belief.phase_responds > 0.5:
        mean, sigma = posterior.phase_coefficients(belief, int(regime))
        (subject, spread), speed = situation.estimate, 0.0
        if regime == Phase.MOVING:  # whose last terms are of time, and not the bend
            speed = (mean[2] + 2 * mean[3] * situation.samples[-1].time_s) / mean[1]
            mean, sigma = (
                np.append(mean[:2], camera.phase[2]),
                np.append(sigma[:2], camera.phase_sigma[2]),
            )
        doubt = situation.risk(2) if decision.state is State.FOCUSED else camera.offset_doubt
        # Compression is the scene's doing, and only a lock can show an offset.
        if regime != Phase.COMPRESSED and not (regime == Phase.OFFSET and decision.failure):
            camera = camera.with_phase(mean, sigma, doubt, now.profile)
        if speed and (
            last := phase_reading(situation.samples[-1], situation.setup.subject, now.profile)
        ):
            defocus, spread = camera.defocus(last.value, last.sigma)
            subject = now._replace(camera=camera).lens_position()[0] + defocus
        track = Track.at(subject, spread, speed, abs(speed) / 2)
    if decision.state is State.FOCUSED and now.sure_range and len(now.statistics.ranges) == 1:
        offset = decision.lens_position - now.sure_range[0] + camera.range_offset
        camera = camera.with_range_offset(offset, now.tolerance)
    watch = ContrastWatch(situation.scatter)
    watch.observe(now.statistics, now.profile.tuning.contrast_change)
    return camera, Hold(
        decision,
        track,
        watch,
        follower=ContrastFollower(situation.setup.subject.tiles, BlurWatch(situation.scatter)),
    )
