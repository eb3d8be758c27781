"""A SIGKILL or a full disk in each kind of write leaves the old file, and the next run works."""

import signal
import subprocess
import sys

import numpy as np
import pytest

from afcore import CameraProfile
from afcore.io.atomic import atomic_path
from afcore.io.picture_metadata import Metadata
from afcore.io.pictures import write_picture

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and resource limits")

# A limit on file size fails a write at a known byte, with a signal that can be made a SIGKILL.
CHILD = """
import os, pathlib, resource, runpy, signal, sys
from afcore import InputError

def cut_short(write, path, size, on_signal):
    if not (writer := os.fork()):
        signal.signal(signal.SIGXFSZ, on_signal)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        try:
            write(path, 2)
        except InputError:
            os._exit(2)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(writer, 0)[1])

writers, folder = runpy.run_path(sys.argv[1])["WRITERS"], pathlib.Path(sys.argv[2])
for name in sys.argv[3:]:
    write, path = writers[name], folder / name
    write(path, 2)
    new = path.read_bytes()
    path.unlink()
    write(path, 1)
    old = path.read_bytes()
    full = cut_short(write, path, len(new) - 9, signal.SIG_IGN)
    killed = cut_short(write, path, len(new) // 2, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    is_kept = path.read_bytes() == old and len(list(folder.glob(".afcore-*"))) == 1
    write(path, 2)
    print(name, full, killed, is_kept, path.read_bytes() != old, flush=True)
"""


def picture(path, version, metadata=None):
    pixels = np.random.default_rng(version).integers(0, 255, (40, 60))
    kind = np.float32 if path.suffix == ".exr" else np.uint8
    write_picture(path, pixels.astype(kind), metadata=metadata)


def report(path, version):
    from aftools.reports.html_report import HtmlReport

    HtmlReport(f"version {version}").write(path)


def plot(path, version):
    from aftools.reports.figure_files import write_figure
    from aftools.reports.html_report import new_figure

    write_figure(new_figure(version, 1), path)


def junit(path, version):
    from aftools.rig.junit import write_junit
    from aftools.rig.results import Run

    write_junit([Run(f"unit {version}", {}, set())], path)


def network(version):
    import torch

    torch.set_num_threads(1)
    torch.manual_seed(version)
    return torch.nn.Linear(16, 16), torch.ones(1, 16)


def checkpoint(path, version):
    """A run of two steps that is saved after each, and stopped after step `version`."""
    from afmodels.training import loop

    def stop(steps, loss):
        if steps == version:
            raise StopIteration

    layer, batch = network(0)
    loop._SECONDS_BETWEEN_SAVES = -1
    with pytest.raises(StopIteration):
        loop.fit(layer, lambda _: layer(batch).sum(), loop.Schedule(steps=2), path, stop)


def model(path, version):
    from afmodels.training.export import export_onnx

    layer, batch = network(version)
    export_onnx(layer, {"batch": batch}, path, "test")


WRITERS = {
    **{f"a.{suffix}": picture for suffix in ("png", "jpg", "tif", "pgm", "npy", "exr")},
    "tagged.tif": lambda path, version: picture(path, version, Metadata({0x13B: "artist"})),
    "profile.toml": lambda path, version: CameraProfile(latency_frames=version).save(path),
    "report.html": report,
    "plot.png": plot,
    "plot.jpg": plot,
    "junit.xml": junit,
    "checkpoint.npz": checkpoint,
    "model.onnx": model,
}


@pytest.mark.parametrize("needs_torch", [False, True])
def test_a_write_that_is_cut_short_leaves_the_old_file(tmp_path, needs_torch):
    if needs_torch:
        pytest.importorskip("onnx")
    names = [name for name in WRITERS if name.endswith((".npz", ".onnx")) == needs_torch]
    command = [sys.executable, "-B", "-c", CHILD, __file__, tmp_path, *names]
    child = subprocess.run(command, capture_output=True, text=True, timeout=300)
    expected = [f"{name} 2 {-signal.SIGKILL} True True" for name in names]
    assert child.stdout.splitlines() == expected, child.stdout + child.stderr
    assert {entry.name for entry in tmp_path.iterdir()} == set(names)


def test_a_private_file_stays_private_when_it_is_replaced(tmp_path):
    (path := tmp_path / "unit.toml").touch(0o600)
    CameraProfile().save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_the_name_that_was_given_decides_the_format(tmp_path):
    (tmp_path / "latest.NPZ").symlink_to("run-7")
    with atomic_path(tmp_path / "latest.NPZ") as temporary:
        np.savez(temporary, one=1)
    with np.load(tmp_path / "run-7") as saved:
        assert saved["one"] == 1
