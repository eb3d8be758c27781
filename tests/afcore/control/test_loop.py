from itertools import islice

import pytest

from afcore import Autofocus, DeviceError, FocusLoop, InputError
from afcore.errors import EndOfFramesError, FrameTimeoutError
from afsim import CoilSpec, ModuleSpec, Output, Scene, SimulatedModule, textures

PERFECT_COIL = CoilSpec(
    first_frame_shortfall=0, backlash_dioptres=0, ringing=0, codes_per_dioptre=1e4
)


def rig(outputs=Output.PAIR, **options):
    spec = ModuleSpec(outputs=outputs, coil=PERFECT_COIL)
    module = SimulatedModule(Scene.flat(textures.dead_leaves(1), 8.0), spec)
    return module, FocusLoop(module.camera, module.lens, Autofocus(module.profile), **options)


def failing_reads(module, errors):
    read, errors = module.camera.read, list(errors)

    def flaky(timeout_s):
        if errors and (error := errors.pop(0)):
            raise error
        return read()

    module.camera.read = flaky


@pytest.mark.parametrize("outputs", [Output.PAIR, Output.IMAGE])
@pytest.mark.parametrize("stall", ["before the read", "while deciding"])
def test_frames_get_their_true_lens_position_through_drops_and_late_commands(outputs, stall):
    module, loop = rig(outputs)
    decide = loop.controller.step

    def slow_step(frame):
        if stall == "while deciding" and frame.index % 3 == 1:
            module.clock.sleep(0.075)
        return decide(frame)

    loop.controller.step = slow_step
    loop.send("trigger")
    dropped = 0
    for turn in range(25):
        if stall == "before the read" and turn % 3 == 2:
            module.clock.sleep(0.11)
        step = loop.step()
        dropped += step.dropped
        assert step.frame.lens_position == pytest.approx(module.true_focus, abs=0.02)
    assert dropped == step.frame.index - 24 > 0
    assert step.decision.state == "focused"
    assert abs(module.defocus()) < 0.2


def test_time_outs_are_retried_a_bounded_number_of_times():
    module, loop = rig(retries=2)
    late = FrameTimeoutError("late")
    failing_reads(module, [late, late, None, late, late, late])
    assert loop.step().frame.index == 0
    with pytest.raises(DeviceError, match="late"):
        loop.step()


def test_iteration_ends_with_a_finite_source():
    module, loop = rig()
    failing_reads(module, [None, None, EndOfFramesError()])
    assert [step.frame.index for step in islice(loop, 9)] == [0, 1]


def test_observers_see_each_control_once():
    steps = []
    _, loop = rig(observers=[steps.append])
    loop.send("move_to", 3.0)
    loop.step()
    loop.step()
    assert [step.controls for step in steps] == [(("move_to", (3.0,)),), ()]
    with pytest.raises(InputError, match="unknown control"):
        loop.send("step")
