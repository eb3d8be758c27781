"""The V4L2 and I2C drivers on a real kernel's vivid, vimc and i2c-stub, inside the guest."""

import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from linuxpy.video import raw
from linuxpy.video.device import Device
from smbus2 import SMBus

from afcore import CameraProfile, DeviceError
from afcore.errors import FrameTimeoutError
from afdrivers import open_board
from afdrivers.cameras import receivers
from afdrivers.cameras.video import VideoCamera
from afdrivers.discovery import survey
from afdrivers.faults import FaultLog
from afdrivers.host import Host
from afdrivers.lenses.chips import CHIPS
from afdrivers.lenses.i2c import I2cLens
from afdrivers.pixels.decoder import Layout
from afdrivers.v4l2 import controls, media
from afdrivers.v4l2.controls import ControlId
from afdrivers.v4l2.negotiation import negotiate
from afdrivers.v4l2.stream import Stream

HOST, SIZE, PATIENCE_S = Host(), (320, 180), 20
FORMATS = ("YUYV", "YVYU", "UYVY", "NV12", "NV21", "BGR3", "GREY", "Y10", "Y12", "Y16")
BAYER = ("BA81", "GBRG", "GRBG", "RGGB", "BG10", "GB10", "BA10", "RG10", "BG12", "RG12", "BYR2")


def named(name, folder="video4linux"):
    files = Path("/sys/class", folder).glob("*/name")
    return next(f"/dev/{file.parent.name}" for file in files if name in file.read_text())


def set_vivid(path, name, value):
    with Device(path) as device:
        control = next(c for c in device.controls.values() if c.name == name)
        with HOST.open(path) as node:
            controls.set_control(node, control.id, value)


@pytest.fixture(scope="module")
def vivid():
    subprocess.run(["modprobe", "vivid", "n_devs=2", "multiplanar=1,2"], check=True)
    paths = [named(f"vivid-00{number}-vid-cap") for number in (0, 1)]
    for path in paths:
        set_vivid(path, "OSD Text Mode", 2)
    return paths


@contextmanager
def lens_node():
    with HOST.open(named("Lens A")) as node:
        yield lambda: controls.get_control(node, ControlId.FOCUS_ABSOLUTE)


@pytest.mark.parametrize("pixel_format", FORMATS + BAYER)
def test_each_format_gives_the_colour_bars(vivid, pixel_format):
    with VideoCamera(vivid[:1], size=SIZE, pixel_format=pixel_format) as camera:
        image, picture = camera.read(PATIENCE_S).image, camera.picture()
    assert image.shape == ((90, 160) if pixel_format in BAYER else (180, 320))
    bars = image[45, image.shape[1] // 16 :: image.shape[1] // 8].astype(float)
    assert bars[:4].min() > 1.2 * bars[4:].max()  # the first four hold the green
    assert np.array_equal(image[10], image[80])
    if picture.ndim == 3:
        assert (picture[90, 220].argmax(), picture[90, 260].argmax()) == (0, 2)  # red, then blue


def test_a_multiplanar_node_and_side_by_side_views(vivid):
    with VideoCamera(
        vivid[1:], size=SIZE, pixel_format="Y10", layout=Layout.SIDE_BY_SIDE
    ) as camera:
        frame = camera.read(PATIENCE_S)
    assert frame.left.shape == frame.right.shape == (180, 160)
    assert frame.left.mean() > 1.5 * frame.right.mean()


def test_frames_are_counted_and_stamped_on_our_clock(vivid):
    with VideoCamera(vivid[:1], size=SIZE, pixel_format="GREY") as camera:
        first = camera.read(PATIENCE_S)
        time.sleep(1)
        later = camera.read(PATIENCE_S)
        assert later.index > first.index + 1
        assert 0 < camera.clock_ns() - later.timestamp_ns < PATIENCE_S * 1e9


def test_a_camera_in_use_is_refused_and_free_again_once_closed(vivid):
    with VideoCamera(vivid[:1], size=SIZE) as camera:
        kept = camera.read(PATIENCE_S)
        with pytest.raises(DeviceError, match="another program"):
            VideoCamera(vivid[:1])
    with VideoCamera(vivid[:1]) as camera:
        assert camera.read(PATIENCE_S).image.shape == kept.image.shape


def test_a_damaged_buffer_is_skipped_and_a_stall_restarts_the_stream(vivid):
    with VideoCamera(vivid[:1], size=SIZE, pixel_format="GREY") as camera:
        camera.read(PATIENCE_S)
        set_vivid(vivid[0], "Inject V4L2_BUF_FLAG_ERROR", 1)
        for _ in range(8):
            last = camera.read(PATIENCE_S)
        assert camera.faults.counts["damaged buffer"] == 1
        set_vivid(vivid[0], "Percentage of Dropped Buffers", 100)
        for _ in range(12):
            try:
                last = camera.read(0.3)
            except FrameTimeoutError:
                continue
        assert camera.faults.counts["stall"] >= 1
        set_vivid(vivid[0], "Percentage of Dropped Buffers", 0)
        assert camera.read(PATIENCE_S).index > last.index


def test_buffers_from_a_dma_heap_hold_the_same_picture(vivid):
    faults, pictures = FaultLog(), []
    with HOST.open(vivid[0]) as node, HOST.open("/dev/dma_heap/system") as heap:
        kind, _ = negotiate(node, SIZE, "GREY")
        for source in (heap, None):
            with Stream(node, kind, 1, faults, source) as stream:
                assert bool(stream._imported) == (source is heap)
                for _ in range(2):  # a restart keeps the buffers
                    stream.start()
                    pictures += [stream.newest(PATIENCE_S).data.copy() for _ in range(6)]
                    stream.stop()
    assert pictures[0].std() > 20 and not faults.counts
    assert all(np.array_equal(picture, pictures[-1]) for picture in pictures)


def test_a_metadata_node_streams_and_a_64_bit_control_reads(vivid):
    kind = raw.BufType.META_CAPTURE
    with (
        HOST.open(named("vivid-000-meta-cap")) as node,
        Stream(node, kind, 1, FaultLog()) as stream,
    ):
        stream.start()
        assert stream.newest(PATIENCE_S).data.size > 0
    with Device(vivid[0]) as device, HOST.open(vivid[0]) as node:
        wide = next(c for c in device.controls.values() if c.name == "Integer 64 Bits")
        wide.value = 2**40 + 5
        assert controls.get_wide_control(node, wide.id) == 2**40 + 5


def test_the_graph_is_read_and_its_links_and_pads_are_set():
    found = survey()
    sensor = next(sensor for sensor in found.sensors if sensor.model == "Sensor A")
    assert sensor.path == named("Sensor A")
    assert named("Lens A") in [lens.path for lens in found.lenses]
    with HOST.open(sensor.path) as node:
        form = receivers.get_pad_format(node, 0)
        form.width, form.height = 320, 240
        receivers.set_pad_format(node, 0, form)
        assert receivers.get_pad_format(node, 0).width == 320
    entities, scaler = list(sensor.entities.values()), sensor.entities["Scaler"].id
    with HOST.open(sensor.media) as node:
        for source in ("Debayer B", "Debayer A"):  # the scaler takes one of them at a time
            wanted = (sensor.entities[source].id, 1, scaler)
            media.route_only(node, entities, {wanted})
            links = [link for link in media.list_links(node, entities) if link.flags == 1]
            assert [(k.source.entity, k.source.index, k.sink.entity) for k in links] == [wanted]


def test_a_board_drives_the_focus_control_alone_and_parks(vivid):
    options = {"camera": vivid[0], "lens": f"v4l2:{named('Lens A')}", "measure_latency": False}
    with lens_node() as code:
        with open_board(**options, profile=CameraProfile()) as board:
            board.lens.move(6.0)
            assert code() == 512
            board.lens.move(99.0)
            assert code() == 1023
            with pytest.raises(DeviceError, match="another program"):
                open_board(**options | {"camera": vivid[1]})
        assert code() == 0


@pytest.mark.parametrize("name", ["dw9807", "dw9817", "dw9719", "dw9768", "ak7375"])
def test_a_chips_registers_are_written_through_i2c_dev(name):
    number, chip = int(named("SMBus stub", "i2c-dev").rpartition("-")[2]), CHIPS[name]
    with HOST.open_i2c(number, force=False) as bus, SMBus(number) as registers:
        with I2cLens(bus, CameraProfile(lens_chip=name)) as lens:
            lens.move(12.0)
            word = registers.read_i2c_block_data(0x0C, chip.position_register, 2)
            assert bytes(word) == (b"\xff\xf0" if name == "ak7375" else b"\x03\xff")
            registers.write_byte_data(0x0C, chip.position_register, 0)
            lens.refresh()
            assert lens.faults.counts["lens reset"] == 1
        assert registers.read_byte_data(0x0C, 0x02) == (0x40 if name == "ak7375" else 0x01)
        with pytest.raises(DeviceError, match="does not answer"):
            I2cLens(bus, CameraProfile(lens_chip=name), address=0x0D)


def test_an_unplugged_camera_is_an_error_and_not_a_hang(vivid):
    with VideoCamera(vivid[1:], size=SIZE) as camera:
        camera.read(PATIENCE_S)
        set_vivid(vivid[1], "Disconnect", 1)
        with pytest.raises(DeviceError, match="unplugged"):
            for _ in range(8):
                camera.read(2)
