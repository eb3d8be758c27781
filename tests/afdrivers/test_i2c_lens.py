import logging
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afcore import CameraProfile, DeviceError, InputError
from afdrivers.lenses.chips import CHIPS
from afdrivers.lenses.i2c import I2cLens
from afdrivers.lenses.scale import CodeScale
from afsim.emulators.coil_chips import CHIP_EMULATORS, EmulatedI2cBus

each_chip = pytest.mark.parametrize("name", CHIPS)


class Bench:
    def __init__(self, name, **options):
        self.codes, self.waits = [], []
        self.chip = CHIP_EMULATORS[name](self.codes.append)
        bus, profile = EmulatedI2cBus({0x0C: self.chip}), CameraProfile(lens_chip=name)
        self.lens = I2cLens(bus, profile, sleep=self.waits.append, **options)


@pytest.mark.parametrize(
    ("name", "sent"),
    [  # what Linux 6.12's own drivers put on the bus for code 300
        ("dw9714", ["12 c0"]),
        ("dw9807", ["05", "03 01 2c"]),
        ("dw9719", ["03 01 2c"]),
        ("dw9768", ["03 01 2c"]),
        ("ak7375", ["00 12 c0"]),
    ],
)
def test_a_move_sends_the_kernel_drivers_bytes(name, sent):
    bench = Bench(name)
    bench.chip.writes.clear()
    bench.lens.move(bench.lens.scale.dioptres(300))
    assert [data.hex(" ") for data in bench.chip.writes] == sent
    assert bench.chip.code == 300


@each_chip
def test_closing_creeps_to_rest_and_sleeps(name):
    bench = Bench(name)
    bench.lens.move(99)
    assert (bench.chip.code, bench.lens.position) == (bench.chip.max_code, 12)
    del bench.codes[:-1]
    bench.lens.close()
    assert bench.chip.code == bench.chip.rest_code
    assert max(abs(a - b) for a, b in pairwise(bench.codes)) <= (bench.chip.max_code + 1) / 64
    assert not getattr(bench.chip, "awake", False)
    with pytest.raises(DeviceError, match="closed"):
        bench.lens.move(1)


def test_hold_leaves_the_lens_where_it_is():
    bench = Bench("dw9817", hold=True, start=9.0)
    bench.lens.close()
    assert bench.chip.code == 767


@pytest.mark.parametrize("name", ["dw9714", "dw9807", "dw9817", "dw9719", "dw9768"])
def test_ringing_control_can_be_chosen_and_is_off_for_look_alikes(name):
    assert Bench(name, ringing_control=True).chip.ringing_control
    assert not Bench(name, ringing_control=False).chip.ringing_control
    assert Bench(name).chip.ringing_control == (name not in ("dw9807", "dw9817"))


@each_chip
@pytest.mark.parametrize("moved_since", [False, True])
def test_a_power_cycle_is_noticed_and_undone(name, moved_since):
    bench = Bench(name, start=9.0, ringing_control=True)
    bench.lens.refresh()
    assert not bench.lens.faults.counts["lens reset"]
    bench.chip.power_cycle()
    if moved_since:
        bench.lens.move(3.0)
    bench.lens.refresh()
    assert bench.chip.code == bench.lens.scale.code(bench.lens.position)
    # The DW9714's settings cannot be read back, so a move in between hides the loss.
    assert bench.chip.ringing_control or (name == "dw9714" and moved_since)


def test_a_chip_that_cannot_be_read_back_is_left_in_peace():
    chip = CHIP_EMULATORS["ak7375"]()
    chip.read = lambda count: bytes(count)
    lens = I2cLens(EmulatedI2cBus({0x0C: chip}), CameraProfile(lens_chip="ak7375"), start=5)
    chip.writes.clear()
    lens.refresh()
    assert not chip.writes


@each_chip
@pytest.mark.parametrize("nacks", [1, 3])
def test_passing_nacks_are_retried(name, nacks):
    bench = Bench(name)
    bench.chip.nacks_due = nacks
    bench.lens.move(12)
    assert bench.chip.code == bench.chip.max_code


def test_a_dead_chip_gives_a_clear_error_soon():
    bench = Bench("dw9817")
    bench.chip.powered = False
    bench.waits.clear()
    with pytest.raises(DeviceError, match=r"dw9817 at I2C address 0x0c does not answer.*powered"):
        bench.lens.move(5)
    assert sum(bench.waits) < 0.2
    assert bench.lens.position == 1
    bench.lens.close()


def test_a_busy_chip_is_waited_for():
    bench = Bench("dw9807")
    bench.chip.busy_reads_per_move = 4
    bench.lens.move(3)
    bench.lens.move(12)
    assert bench.chip.code == 1023


def test_a_thousand_nacks_make_four_log_lines(caplog):
    bench = Bench("dw9768")
    with caplog.at_level(logging.WARNING):
        for count in range(1000):
            bench.chip.nacks_due = 1
            bench.lens.move(2 + count % 2)
    assert len(caplog.records) == 4


@pytest.mark.parametrize("chip", [None, "dw9999"])
def test_an_unnamed_chip_is_never_written_to(chip):
    emulator = CHIP_EMULATORS["dw9714"]()
    with pytest.raises(InputError, match="lens_chip"):
        I2cLens(EmulatedI2cBus({0x0C: emulator}), CameraProfile(lens_chip=chip))
    assert not emulator.writes


@pytest.mark.parametrize("position", [float("nan"), float("inf"), "3"])
def test_a_position_that_is_no_number_is_refused(position):
    with pytest.raises(InputError):
        Bench("dw9714").lens.move(position)


@given(st.floats(-50, 50), st.sampled_from([(445, 925), (900, 100), (0, 2000)]), st.integers(1, 7))
def test_codes_stay_in_range_and_match_the_position(position, ends, step):
    profile = CameraProfile(lens_range=(-3, 20), code_map=((0, ends[0]), (15, ends[1])))
    scale = CodeScale(profile, 0, 1023, step)
    position = scale.clamp(position)
    code = scale.code(position)
    assert 0 <= code <= 1023
    assert code % step == 0
    assert abs(scale.dioptres(code) - position) <= step * 15 / abs(ends[1] - ends[0])
