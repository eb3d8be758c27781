import json

import numpy as np
import pytest

from afcore import InputError
from afmodels import MobileNetDefocus
from afmodels.defocus.features import KIND
from afmodels.defocus.mobilenet import open_defocus_model
from afmodels.defocus.spectra import MATCH
from afmodels.defocus.training.examples import BLUR, OTHER_SHARE, SPLIT
from afmodels.defocus.training.simulated import simulate_examples
from afsim import CAMERA_MODULE_3
from aftools.evaluation.simulated_sets import Rendering, write_set


@pytest.fixture(scope="module")
def examples():
    return simulate_examples([99], 150)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/afcore"


def test_simulated_labels_agree_with_the_pixels(examples):
    truth = examples.truth
    disparity = truth[:, BLUR] * truth[:, SPLIT]
    clear = (truth[:, OTHER_SHARE] == 0) & (abs(disparity) > 0.5)
    assert np.median(examples.facts[clear, MATCH] / disparity[clear]) == pytest.approx(1, abs=0.07)
    assert truth[:, SPLIT].min() < 0.1 and truth[:, SPLIT].max() > 0.35
    assert np.array_equal(simulate_examples([1], 3).power, simulate_examples([1], 3).power)


def test_the_shipped_weights_fit_todays_features(torch, examples):
    """A change to the spectra or features that is not followed by training fails here."""
    from afmodels.defocus.training.network import DefocusNetwork
    from afmodels.defocus.training.objective import draw_batch, soft_ordinal_loss
    from afmodels.training.export import load_weights

    network, shipped = DefocusNetwork().eval(), open_defocus_model()
    load_weights(network, shipped)
    batch = draw_batch([examples], 600, np.random.default_rng(0))
    with torch.no_grad():
        assert soft_ordinal_loss(network, batch) < 5.0
        expected = network(batch.features).numpy()
    assert shipped.run(features=batch.features.numpy())[0] == pytest.approx(expected, abs=0.02)


def test_an_interrupted_run_resumes_to_the_same_model(torch, examples, tmp_path, monkeypatch):
    from afmodels.defocus.training import run
    from afmodels.training import loop

    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_SAVES", -1)
    recipe, told = run.Recipe(schedule=loop.Schedule(steps=8), exposures=0, batch=16), []

    def train(name, tell):
        (tmp_path / name).mkdir(exist_ok=True)
        output = tmp_path / f"{name}.onnx"
        run.train(recipe, {"simulated": examples}, None, tmp_path / name, output, tell)
        return output.read_bytes()

    def interrupt(line):
        if line.startswith("step 5"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("resumed", interrupt)
    assert train("resumed", told.append) == train("straight", print)
    assert told[0].startswith("step 6")

    (checkpoint,) = (tmp_path / "resumed").iterdir()
    checkpoint.write_bytes(checkpoint.read_bytes()[:1000])
    with pytest.raises(InputError, match="damaged"):
        train("resumed", print)


def test_an_export_that_differs_from_torch_is_not_written(torch, tmp_path):
    from afcore.errors import AfcoreError
    from afmodels.training.export import export_onnx

    class Drifting(torch.nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x * self.calls

    with pytest.raises(AfcoreError, match="differs from torch"):
        export_onnx(Drifting(), {"x": torch.ones(2)}, tmp_path / "a.onnx", KIND)
    assert not list(tmp_path.iterdir())


def test_a_tiny_run_learns(torch, afcore_command, tmp_path, cache):
    run = afcore_command(
        "train", "-o", "a.onnx", "--exposures", 300, "--steps", 120, "--batch", 32, "--json"
    )
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout)["held_out"]["simulated"]["loss"] < 6.35  # untrained, about 6.6
    assert MobileNetDefocus(CAMERA_MODULE_3, tmp_path / "a.onnx").model_sha256
    assert not list(cache.iterdir())


def test_fine_tuning_learns_a_cameras_own_stacks(torch, afcore_command, tmp_path):
    write_set(tmp_path / "set", Rendering(shape=(96, 128), light=1000), count=2, jobs=1)
    # A data sheet that is wrong by a quarter stands for whatever the simulator does not model.
    profile = tmp_path / "set/profile.toml"
    profile.write_text(profile.read_text().replace("f_number = 1.8", "f_number = 2.4"))
    options = ["--from", "mobilenet", "--exposures", 0, "--steps", 60, "--batch", 32]
    run = afcore_command("train", "set", "-o", "own.onnx", *options, "--json")
    assert run.returncode == 0, run.stderr
    scores = json.loads(run.stdout)["held_out"]["stacks"]
    assert scores["loss"] < scores["loss_before"] - 0.3

    run = afcore_command("train", "set", "-o", "own.onnx", "--from", "own.onnx")
    assert run.returncode == 2 and "will not write over the input" in run.stderr
