"""afcore's conformance suites, run on this package once it is installed."""

from afdrivers.conformance import CameraSuite, ChipSuite, LensSuite


class TestChip(ChipSuite):
    chip = "ac1234"
    moves = {0: "10 00 00", 300: "10 12 c0", 4095: "10 ff f0"}  # noqa: RUF012


class TestServo(LensSuite):
    lens = "acme-servo:B"


class TestCamera(CameraSuite):
    camera = "acme-cam"
