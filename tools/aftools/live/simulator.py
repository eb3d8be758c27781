"""The simulator as a source: the demo's card before its hedge."""

from contextlib import ExitStack
from typing import Any

from afcore.control.autofocus import Autofocus
from afcore.control.loop import FocusLoop
from afsim import CAMERA_MODULE_3, ModuleSpec
from aftools.common.options import profile_with
from aftools.live.card_scene import CardScene
from aftools.live.pictures import develop
from aftools.live.source import Developed, Pacer, Source, VirtualBoard

_SHAPE = (320, 560)


def open_simulator(stack: ExitStack, profile: str | None, settings: dict[str, Any]) -> Source:
    """A dual-pixel module that runs in real time, and drops frames if the loop is late."""
    scene = CardScene(ModuleSpec(profile=profile_with(profile, CAMERA_MODULE_3), shape=_SHAPE))
    module = scene.module

    def drop_frames(late_s: float) -> None:
        if missed := int(late_s * module.frame_rate):
            module.clock.now_ns += (missed + 1) * module.period_ns

    camera = Developed(module.camera, lambda frame: develop(frame, module.profile))
    board = VirtualBoard(camera, stack.enter_context(module.lens), module.profile)
    loop = FocusLoop(camera, board.lens, Autofocus(module.profile, **settings))
    return Source("simulator", module.profile.name, board, loop, Pacer(drop_frames), scene=scene)
