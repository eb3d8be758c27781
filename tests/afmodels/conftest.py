import os
from importlib import import_module

import pytest


@pytest.fixture(scope="session")
def torch():
    """Tests that train skip without the train extra, except in CI."""
    try:
        import_module("onnx")
        return import_module("torch")
    except ImportError:
        (pytest.fail if os.environ.get("CI") else pytest.skip)('needs pip install ".[train]"')
