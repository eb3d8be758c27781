"""The `rig` fixture, for users' own tests on a bench: `pytest --rig bench.toml`.

pytest loads this for every project, so the rest of afcore is imported only when a test asks.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from aftools.rig.bench import Bench


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add the bench's options."""
    group = parser.getgroup("afcore")
    group.addoption(
        "--rig", metavar="FILE", help="the bench for the rig fixture: a TOML file, or sim"
    )
    group.addoption("--rig-profile", metavar="FILE", help="a profile to use in place of the rig's")


@pytest.fixture(scope="session")
def afcore_bench(pytestconfig: pytest.Config) -> Iterator["Bench"]:
    """The bench, opened once. Tests should ask for `rig`, which also tidies up after each."""
    if (hil := pytestconfig.pluginmanager.get_plugin("afcore-hil")) is not None:
        yield hil.bench  # `afcore hil` is running these tests, on the bench that it has open
        return
    if (source := pytestconfig.getoption("rig")) is None:
        pytest.skip("needs a bench: pass --rig FILE, or --rig sim")

    from afcore.errors import AfcoreError
    from aftools.rig.opening import open_bench
    from aftools.rig.prompts import ask_at_terminal

    def ask(instruction: str) -> None:
        capture = pytestconfig.pluginmanager.getplugin("capturemanager")
        with ExitStack() as restore:
            if capture is not None:
                capture.suspend(in_=True)
                restore.callback(capture.resume)
            ask_at_terminal(instruction)

    with ExitStack() as stack:
        try:
            profile = pytestconfig.getoption("rig_profile")
            bench = stack.enter_context(open_bench(source, profile, operator=ask))
        except AfcoreError as error:
            raise pytest.fail.Exception(f"afcore: {error}", pytrace=False) from None
        yield bench


@pytest.fixture
def rig(afcore_bench: "Bench") -> Iterator["Bench"]:
    """The open bench in full light. Its stage is stopped when the test ends."""
    afcore_bench.set_light(1.0)
    yield afcore_bench
    if afcore_bench.stage is not None:
        afcore_bench.stage.stop()
