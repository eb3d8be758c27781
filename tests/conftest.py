import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis.internal.conjecture import providers

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for tests that import onnxruntime themselves
# A background job ignores Ctrl-C, and so would the programs that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["AFCORE_STATE_DIR"] = ""  # no test may learn from another, or from the user's camera

# Shrinking a failure that runs the loop takes minutes.
UNSHRUNK = (Phase.explicit, Phase.generate)
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, phases=UNSHRUNK
)
settings.load_profile("seeded")
# Hypothesis also draws literals from whichever of our modules are loaded. Its examples would then
# depend on the order of the tests, and it has no setting against that.
providers._get_local_constants = lambda: providers._local_constants

# These run whole commands, servers, compilers, training or many searches. `make test-unit` leaves
# them out, along with single tests that are marked `slow`.
SLOW = [
    Path(__file__).parent / name
    for name in (
        "acceptance",
        "afcore/calibration/test_live_calibration.py",
        "afcore/control/test_field_reports.py",
        "afcore/imaging/test_deblur.py",
        "afcore/imaging/test_fusion_artefacts.py",
        "afcore/imaging/test_fusion_field_reports.py",
        "afcore/imaging/video/test_video_deblurrer.py",
        "afdrivers/bridge",
        "afdrivers/test_endurance.py",
        "afdrivers/test_open_picamera2.py",
        "afmodels/assist/test_assist_training.py",
        "afmodels/codesign",
        "afmodels/defocus/test_training.py",
        "afmodels/stacking",
        "aftools/cli",
        "aftools/common/test_estimator_options.py",
        "aftools/episodes/test_trials.py",
        "aftools/live",
        "aftools/rig",
        "examples",
        "manual",
    )
]


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if any(item.path.is_relative_to(path) for path in SLOW):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def data():
    """The folder of real captures. Tests skip without it, except in CI."""
    folder = Path(os.environ.get("AFCORE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no real captures at {folder}")
    return folder


@pytest.fixture
def afcore_command(tmp_path):
    """Run `afcore` as a user would, in an empty folder."""

    def run(*args):
        command = [sys.executable, "-m", "aftools", *map(str, args)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)

    return run
