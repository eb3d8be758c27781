"""What one controller learned of a camera serves the next, unless the camera contradicts it."""

import json
from dataclasses import replace

import pytest

from afcore import Autofocus, FocusLoop, InputError
from afsim import ModuleSpec, OpticsSpec, Scene, SimulatedModule, textures


def focus(learned=None, subject=6.0):
    module = SimulatedModule(Scene.flat(textures.dead_leaves(1), subject), ModuleSpec(), 0, 1.0)
    af = Autofocus(module.profile, learned=learned)
    step = FocusLoop(module.camera, module.lens, af).focus()
    assert step.decision.state == "focused"
    assert abs(module.defocus()) < 0.2
    return af, step


def test_the_learned_gain_passes_through_json():
    af, _ = focus()
    again = Autofocus(af.profile, learned=json.loads(json.dumps(af.learned)))
    assert again.learned["phase"] == af.learned["phase"] != Autofocus(af.profile).learned["phase"]


@pytest.mark.parametrize("wrong", [(0.0, -1.0, 0.0), (0.0, 2.0, 0.0), (0.8, 1.0, 0.0)])
def test_the_camera_overrules_a_wrong_sign_gain_or_offset(wrong):
    af, _ = focus()
    focus({**af.learned, "phase": list(wrong)}, subject=4.0)


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize("subject", [4.0, 5.0, 6.5, 7.5])
def test_an_offset_that_only_one_search_saw_is_checked_by_the_next(subject, calibrated):
    """Otherwise one false lock would spoil the searches after it."""
    texture, offset = textures.dead_leaves(1), OpticsSpec(disparity_offset_px=0.6)
    misleading = SimulatedModule(Scene.flat(texture, 6.0), ModuleSpec(optics=offset), 0, 1.0)
    af = Autofocus(misleading.profile)
    FocusLoop(misleading.camera, misleading.lens, af).focus()
    assert af.learned["phase"][0] > 0.3

    module = SimulatedModule(Scene.flat(texture, subject), ModuleSpec(), 0, 6.0)
    if calibrated:
        profile = replace(module.profile, uncertainty={"disparity_offset": 0.01})
        af = Autofocus(profile, learned=af.learned)
    assert FocusLoop(module.camera, module.lens, af).focus().decision.state == "focused"
    assert abs(module.defocus()) < 0.2


def test_a_damaged_table_is_refused():
    af, _ = focus()
    with pytest.raises(InputError):
        Autofocus(af.profile, learned=dict.fromkeys(af.learned, "damaged"))


def test_phase_leads_on_a_bright_pair():
    assert focus()[1].decision.evidence == "phase"


def test_a_table_from_a_release_with_other_timings_keeps_the_rest():
    af, _ = focus()
    again = Autofocus(af.profile, learned={**af.learned, "timing": [1 / 37] * 37})
    assert again.learned["phase"] == af.learned["phase"]
    assert again.learned["timing"] == pytest.approx(Autofocus(af.profile).learned["timing"])
