"""Loading the controller's kernels ahead of need."""

from functools import cache

import numpy as np

from afcore.control import policy
from afcore.control.camera import LearnedCamera
from afcore.control.moment import Moment
from afcore.control.posterior import Posterior
from afcore.control.readings import Sample
from afcore.control.settings import Settings
from afcore.control.setup import Setup
from afcore.control.situation import Situation
from afcore.control.statistics import Meter
from afcore.control.timing import LensModel
from afcore.control.video import template
from afcore.frame import Frame, PhaseMap
from afcore.profile import CameraProfile
from afcore.window import WHOLE_FRAME


@cache
def load_kernels() -> None:
    """Load the posterior's kernels on one made-up frame, so that no later frame waits."""
    profile, one = CameraProfile(), np.ones((1, 1))
    frame, lens = Frame(0, 0, 0.0, phase=PhaseMap(one, one), contrast=one), LensModel()
    lens.note_frame(frame, profile)
    statistics, camera = (
        Meter(profile).measure(frame, Settings()),
        LearnedCamera.from_profile(profile),
    )
    now = Moment(statistics, lens, camera, profile, Settings(), profile.lens_range, None)
    template.match(
        np.zeros((template.SIDE,) * 2), template.sample([one], WHOLE_FRAME, template.REACH)
    )
    setup, samples = Setup.over(now.limits, now, None), [Sample.of(now, 0.0, None)]
    situation = Situation(
        now, setup, samples, Posterior(profile).belief(setup, samples, None), False
    )
    situation.risk(1)
    policy.forecast(situation)
    situation.marginal.unseen(situation.seen, now.limits, situation.step, 0.0)
