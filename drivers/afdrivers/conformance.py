"""pytest suites for other people's drivers. Derive a `Test...` class from one, and name yours.

They move the lens over its whole travel, so a real one must be free to move.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import pairwise
from typing import ClassVar

import numpy as np
import pytest

from afcore.control.autofocus import Autofocus
from afcore.devices import Camera, Lens
from afcore.errors import AfcoreError, DeviceError
from afcore.frame import Frame
from afcore.profile import CameraProfile
from afdrivers import outside
from afdrivers.cameras.outside import CAMERA_NEEDS
from afdrivers.lenses.chips import find_chip
from afdrivers.lenses.i2c import I2cLens
from afdrivers.lenses.ports import LensChoice

_FRAMES = 12
_MOST_FRAME_AGE_NS = 5 * 10**9


class LensSuite:
    """Set `lens` to what `--lens` would be given, or override `open_lens`."""

    lens: ClassVar[str]
    profile: ClassVar[CameraProfile] = CameraProfile()

    def open_lens(self) -> Lens:
        """A newly opened lens."""
        make = LensChoice.parse(self.lens, hold=False, ringing_control=None).make
        assert make, f"{self.lens} is a built-in lens path"
        return make(self.profile)

    @pytest.fixture
    def opened(self) -> Iterator[Lens]:
        lens = self.open_lens()
        yield lens
        lens.close()

    def test_it_starts_within_its_limits(self, opened: Lens) -> None:
        far, near = opened.limits
        assert -math.inf < far < near < math.inf, "limits must be (far, near), in dioptres"
        assert far <= opened.position <= near, "position lies outside the limits"

    def test_position_is_the_last_command(self, opened: Lens) -> None:
        far, near = opened.limits
        for position in (far, near, (far + near) / 2, (far + near) / 2, far):
            opened.move(position)
            assert opened.position == pytest.approx(position), "position is not the last command"

    def test_it_never_passes_its_limits(self, opened: Lens) -> None:
        far, near = opened.limits
        for beyond, limit in ((near + 1e3, near), (far - 1e3, far)):
            opened.move(beyond)
            assert opened.position == pytest.approx(limit), "a move must stop at the limit"

    def test_it_refuses_a_position_that_is_no_number(self, opened: Lens) -> None:
        before = opened.position
        with pytest.raises((AfcoreError, ValueError)):
            opened.move(math.nan)
        assert opened.position == before, "a refused move changed the position"

    def test_it_closes_twice_and_then_refuses_to_move(self, opened: Lens) -> None:
        opened.close()
        opened.close()
        with pytest.raises(DeviceError):
            opened.move(opened.limits[1])

    def test_it_opens_again_after_closing(self, opened: Lens) -> None:
        opened.close()
        self.open_lens().close()


class RecordingBus:
    """An I2C bus whose chip takes every write, reads as zeros, and can be made to refuse."""

    def __init__(self) -> None:
        self.writes: list[bytes] = []
        self.nacks_due = 0

    def write(self, address: int, data: bytes) -> None:
        if self.nacks_due:
            self.nacks_due -= 1
            raise OSError("no acknowledge")
        self.writes.append(data)

    def read_byte(self, address: int) -> int:
        return 0


class ChipSuite(LensSuite):
    """Set `chip` to what `lens_chip` would be given, and `moves` from the chip's data sheet."""

    chip: ClassVar[str]
    moves: ClassVar[Mapping[int, str]]
    """Some codes, each with the bytes in hex that set it."""

    def open_lens(self) -> I2cLens:
        self.bus = RecordingBus()
        profile = replace(self.profile, lens_chip=self.chip)
        return I2cLens(self.bus, profile, sleep=lambda seconds: None)

    def test_moves_have_the_data_sheets_bytes(self, opened: I2cLens) -> None:
        assert self.moves, "give at least one move from the data sheet"
        for code, data in self.moves.items():
            opened.write_code(code)
            assert self.bus.writes[-1] == bytes.fromhex(data), f"code {code} sent other bytes"

    def test_it_is_woken_before_its_first_move(self, opened: I2cLens) -> None:
        wake = [bytes.fromhex(write.data) for write in opened.chip.wake]
        assert self.bus.writes[: len(wake)] == wake

    def test_it_creeps_to_rest_and_then_sleeps(self, opened: I2cLens) -> None:
        chip = find_chip(self.chip)
        opened.move(opened.limits[1])
        del self.bus.writes[:-1]
        opened.close()
        sleep = [bytes.fromhex(write.data) for write in chip.sleep]
        moves = self.bus.writes[: len(self.bus.writes) - len(sleep)]
        by_bytes = {chip.move_bytes(code): code for code in range(chip.max_code + 1)}
        codes = [by_bytes[data] for data in moves if data in by_bytes]
        assert (codes[-1], self.bus.writes[len(moves) :]) == (chip.rest_code, sleep)
        largest = max((abs(a - b) for a, b in pairwise(codes)), default=0)
        assert largest <= (chip.max_code + 1) / 8, "ramp_codes is so large that the lens may strike"

    def test_a_lost_write_is_repeated_and_a_dead_bus_is_an_error(self, opened: I2cLens) -> None:
        self.bus.nacks_due = 3
        opened.move(opened.limits[1])
        assert self.bus.writes[-1] == opened.chip.move_bytes(opened.code)
        self.bus.nacks_due = 10**6
        with pytest.raises(DeviceError, match=opened.chip.name):
            opened.move(opened.limits[0])


class CameraSuite:
    """Set `camera` to what `--camera` would be given, or override `open_camera`."""

    camera: ClassVar[str]

    def open_camera(self) -> Camera:
        """A newly opened camera."""
        found = outside.find(outside.CAMERAS, self.camera)
        assert found, f"no package provides the camera {self.camera}"
        camera: Camera = found.make(CAMERA_NEEDS)
        return camera

    @pytest.fixture
    def opened(self) -> Iterator[Camera]:
        with ExitStack() as stack:
            camera = self.open_camera()
            stack.callback(camera.close)
            yield camera

    def test_frames_are_counted_and_stamped_in_order(self, opened: Camera) -> None:
        frames = [opened.read(5.0) for _ in range(_FRAMES)]
        assert all(isinstance(frame, Frame) for frame in frames), "read must give a Frame"
        assert (np.diff([frame.index for frame in frames]) > 0).all(), "indices must rise"
        assert (np.diff([frame.timestamp_ns for frame in frames]) > 0).all(), "timestamps must rise"

    def test_its_clock_is_the_one_that_stamps_the_frames(self, opened: Camera) -> None:
        stamp_ns = opened.read(5.0).timestamp_ns
        assert 0 <= opened.clock_ns() - stamp_ns < _MOST_FRAME_AGE_NS, "the clocks differ"

    def test_the_controller_can_use_its_frames(self, opened: Camera) -> None:
        controller = Autofocus(getattr(opened, "profile", CameraProfile()), mode="continuous")
        for _ in range(_FRAMES):
            frame = opened.read(5.0)
            evidence = (frame.image, frame.left, frame.phase, frame.contrast)
            assert any(each is not None for each in evidence), "a frame holds nothing to focus by"
            controller.step(replace(frame, lens_position=controller.limits[0]))

    def test_it_closes_twice_and_then_refuses_to_be_read(self, opened: Camera) -> None:
        opened.close()
        opened.close()
        with pytest.raises(DeviceError):
            opened.read(0.1)

    def test_it_opens_again_after_closing(self, opened: Camera) -> None:
        opened.close()
        self.open_camera().close()
