import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis.internal.conjecture import providers

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for tests that import onnxruntime themselves

# Shrinking a failure that runs the loop takes minutes.
UNSHRUNK = (Phase.explicit, Phase.generate)
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, phases=UNSHRUNK
)
settings.load_profile("seeded")
# Hypothesis also draws literals from whichever of our modules are loaded. Its examples would then
# depend on the order of the tests, and it has no setting against that.
providers._get_local_constants = lambda: providers._local_constants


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
