"""Time for a 128x128 patch beside the paper's network, on one thread; and what int8 would gain.

It needs torch, to build that network. Exits 1 if ours is not 20 times as quick.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from afcore import AnccDefocus, Autofocus, FocusLoop, Frame
from afcore.window import WHOLE_FRAME
from afmodels import CascadeDefocus, MobileNetDefocus
from afmodels.defocus.cascade import DEFOCUS_WEIGHTS
from afmodels.defocus.features import network_input
from afmodels.defocus.tiles import Tiles
from afmodels.defocus.training.network import blocks, convolution
from afmodels.session import DIGEST_KEY, OnnxModel
from afmodels.training.export import export_onnx
from afsim import CAMERA_MODULE_3, ModuleSpec, Scene, SimulatedModule, textures
from aftools.common.estimators import ANCC, CASCADE, make_estimator
from aftools.episodes import Pictures
from learned_loop import CELLS
from trials.accuracy import rendered

_TARGET_RATIO = 20
_WIDTH, _CHANNELS, _SLICES = 4, 98, 49
_STAGES = (
    *((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2)),
    *((6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)),
)


def cpu_ms(job: Callable[[], object], repeats: int = 9) -> float:
    """The median CPU time of a job, after one run to warm it."""
    job()
    times = []
    for _ in range(repeats):
        started = time.thread_time()
        job()
        times.append(time.thread_time() - started)
    return 1000 * statistics.median(times)


def paper_ms(folder: Path) -> float:
    """MobileNetV2 at width 4 with a channel for each slice and view, without preprocessing."""
    stages = [(grow, _WIDTH * channels, count, stride) for grow, channels, count, stride in _STAGES]
    network = nn.Sequential(
        convolution(_CHANNELS, _WIDTH * 32, (3, 3), 2),
        blocks(_WIDTH * 32, stages, (3, 3)),
        convolution(_WIDTH * 320, _WIDTH * 1280),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(_WIDTH * 1280, _SLICES),
    )
    stack = torch.rand(1, _CHANNELS, 128, 128)
    for layer in network.modules():  # untrained, its signal would fade into slow subnormal numbers
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        network(stack)
    export_onnx(network, {"stack": stack}, folder / "paper.onnx", "paper")
    return cpu_ms(partial(OnnxModel(folder / "paper.onnx", "paper").run, stack=stack.numpy()), 30)


def quantised(folder: Path, frames: list[Frame]) -> Path:
    """The shipped model with int8 convolutions, calibrated on these frames."""

    class Reader:
        spectra = (Tiles(f, CAMERA_MODULE_3, (1, 1), WHOLE_FRAME).spectra() for f in frames)

        def get_next(self) -> dict[str, object] | None:
            one = next(self.spectra, None)
            return one and {"features": network_input(one, np.full(1, 0.3), np.full(1, 0.2))[0]}

    path = folder / "int8.onnx"
    from onnxruntime import quantization  # after afmodels.session has turned its telemetry off

    quantization.quant_pre_process(DEFOCUS_WEIGHTS, path, skip_symbolic_shape=True)
    quantization.quantize_static(
        path,
        path,
        Reader(),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        op_types_to_quantize=["Conv", "Clip"],
    )
    model = onnx.load(path)
    props = {entry.key: entry.value for entry in model.metadata_props if entry.key != DIGEST_KEY}
    onnx.helper.set_model_props(model, props)
    onnx.save(model, path)
    return path


def per_patch(estimator: MobileNetDefocus, frames: list[Frame]) -> float:
    """Milliseconds, with one call for each patch."""
    return cpu_ms(lambda: [estimator.estimate(frame, (1, 1)) for frame in frames]) / len(frames)


def step_ms(cell: str, shape: tuple[int, int], estimator: str) -> float:
    """The median CPU time of a step of a search, with the default window on frames of that size."""
    scenario, times = CELLS[cell], []
    scene = Scene.flat(textures.still_life(0, (shape[0] + 128, shape[1] + 128)), 5.0)
    spec = ModuleSpec(shape=shape, outputs=scenario.outputs)
    module = SimulatedModule(scene, spec, start=2.0, light=scenario.light)
    build = partial(Autofocus, module.profile, estimator=make_estimator(estimator, module.profile))
    frames: list[Frame] = []
    FocusLoop(
        module.camera, module.lens, build(), observers=[lambda step: frames.append(step.frame)]
    ).focus()
    for _ in range(9):
        controller = build()
        controller.trigger()
        for frame in frames:
            started = time.thread_time()
            controller.step(frame)
            times.append(time.thread_time() - started)
    return 1000 * statistics.median(times)


def main() -> int:
    """Print the times."""
    torch.set_num_threads(1)
    profile, kernels = rendered.simulated_lens()
    frames, truth = zip(*rendered.patches(Pictures(), kernels, 100, 400), strict=True)
    with tempfile.TemporaryDirectory() as name:
        paper = paper_ms(Path(name))
        models = {"float32": None, "int8": quantised(Path(name), list(frames[:100]))}
        print(f"Paper's network: {paper:.1f} ms. Ours, {DEFOCUS_WEIGHTS.stat().st_size:,} bytes:")
        ratios = {}
        for kind, model in models.items():
            estimator = MobileNetDefocus(profile, model)
            ms = per_patch(estimator, list(frames[:50]))
            found = [estimator.estimate(frame, (1, 1)).defocus.item() for frame in frames[100:]]
            error, ratios[kind] = np.abs(np.subtract(found, truth[100:])).mean(), paper / ms
            print(f"  {kind}: {ms:.2f} ms, {ratios[kind]:.0f} times as quick; error {error:.4f}")

    print("A 4x6 grid over a whole frame, in ms:")
    for shape in ((160, 224), (432, 768)):
        scene = Scene.flat(textures.still_life(0, (540, 960)), 5.0)
        frame = SimulatedModule(scene, ModuleSpec(shape=shape), start=5.0).camera.read()
        for build in (AnccDefocus, MobileNetDefocus, CascadeDefocus):
            ms = cpu_ms(partial(build(profile).estimate, frame, (4, 6)))
            print(f"  {shape[1]}x{shape[0]}, bright and in focus, {build.__name__}: {ms:.2f}")

    print("A step of a search, in ms:")
    for cell, shape in product(("darkest:pair", "bright:raw"), ((432, 768), (1080, 1920))):
        times = (f"{name} {step_ms(cell, shape, name):.2f}" for name in (ANCC, CASCADE))
        print(f"  {cell}, {shape[1]}x{shape[0]}:", ", ".join(times))
    return int(ratios["float32"] < _TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
