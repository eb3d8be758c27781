"""The picamera2 drivers on real picamera2 and real libcamera, with its virtual camera.

That camera has no lens, so a stand-in takes the commands.
"""

import mmap
import os
import subprocess
import sys
import time
from contextlib import nullcontext
from importlib import import_module
from unittest import mock

import numpy as np
import pytest

from afcore import DeviceError
from afcore.errors import FrameTimeoutError
from afdrivers import open_board, open_picamera2
from afdrivers.picamera.phase_log import parse_line

sys.modules["kms"] = sys.modules["pykms"] = mock.MagicMock()  # only the DRM preview needs them

libcamera, picamera2 = import_module("libcamera"), import_module("picamera2")

VGA = {"size": (640, 480), "format": "YUV420"}


class MemoryAllocator(picamera2.allocators.DmaAllocator):
    """picamera2's own bookkeeping, on plain memory and with the planes that this camera needs."""

    def __init__(self):
        with mock.patch("picamera2.allocators.dmaallocator.DmaHeap"):
            super().__init__()
        self.sync = lambda _, buffer, write: nullcontext(self.mapped_buffers[buffer])

    def allocate(self, configuration, _):
        self.libcamera_fds = []
        self.cleanup()
        self.frame_buffers = {
            stream.stream: [self.make(stream) for _ in range(stream.buffer_count)]
            for stream in configuration
        }

    def make(self, stream):
        luma = stream.stride * stream.size.height
        chroma = {"YUV420": [luma // 4] * 2, "NV12": [luma // 2]}.get(str(stream.pixel_format), [])
        descriptor, planes, offset = os.memfd_create("frame"), [], 0
        os.ftruncate(descriptor, stream.frame_size)
        for length in (luma, *chroma):
            planes.append(libcamera.FrameBuffer.Plane(descriptor, offset, length))
            offset += length
        buffer = libcamera.FrameBuffer(planes)
        self.mapped_buffers[buffer] = mmap.mmap(descriptor, stream.frame_size)
        os.close(descriptor)
        self.libcamera_fds.append(buffer.planes[0].fd)
        self.mapped_buffers_used[buffer.planes[0].fd] = False
        return buffer


class StandInLens:
    limits, position, closed = (0.0, 12.0), 1.0, False

    def __init__(self, profile):
        self.moves = []

    def move(self, dioptres):
        self.position = dioptres
        self.moves.append(dioptres)

    def close(self):
        self.closed = True


picamera2.picamera2.DmaAllocator = MemoryAllocator
picamera2.Picamera2._get_raw_modes = lambda self: [{"format": "YUV420", "size": (1280, 720)}]


def open_virtual_camera():
    return open_board("picamera2", StandInLens, size=(640, 480), measure_latency=False)


def test_frames_view_the_cameras_own_memory_and_gaps_show_in_the_index():
    with open_virtual_camera() as board:
        first = board.camera.read()
        assert first.image.shape == (480, 640)
        assert first.image.std() > 20
        buffers = board.camera.session.picam2.allocator.mapped_buffers.values()
        assert any(np.shares_memory(first.image, np.frombuffer(b, "u1")) for b in buffers)
        assert 0 <= board.camera.clock_ns() - first.timestamp_ns < 2e9
        time.sleep(0.5)
        assert board.camera.read().index > first.index + 5
    assert board.lens.closed


def test_a_frame_kept_by_the_caller_does_not_stop_a_change_to_full_size():
    with open_virtual_camera() as board:
        kept = board.camera.read()
        board.camera.use_full_size()
        board.camera.read()
        assert board.camera.picture().shape == (720, 1280, 3)
    assert kept.image.std() > 20


def test_a_stalled_camera_times_out_and_is_restarted():
    with open_virtual_camera() as board:
        picam2 = board.camera.session.picam2
        hoard = []  # starves it of requests
        picam2.post_callback = lambda request: hoard.append((request.acquire(), request))
        with pytest.raises(FrameTimeoutError):
            for _ in range(8):
                board.camera.read(0.3)
        picam2.post_callback = None
        with pytest.raises(FrameTimeoutError):
            board.camera.read(0.3)
        assert board.camera.read(5).image is not None
        assert board.faults.counts["stall"] == 1


def test_focus_runs_beside_a_programs_callback_captures_and_mode_switch():
    seen = []
    with open_picamera2(lens=StandInLens) as (picam2, focus):
        picam2.pre_callback = lambda request: seen.append(request.get_metadata())
        lores = {"size": (320, 240)}
        picam2.configure(picam2.create_preview_configuration(VGA, lores))
        picam2.set_controls({"AfMode": libcamera.controls.AfModeEnum.Continuous})
        picam2.start()
        focus.wait(60)
        assert len(focus.loop.lens.moves) > 2
        assert picam2.capture_array("lores").shape == (360, 320)

        still = picam2.create_still_configuration({"format": "XBGR8888"})
        assert picam2.switch_mode_and_capture_array(still).shape == (720, 1280, 4)
        assert picam2.autofocus_cycle(wait=60) in (True, False)
        picam2.set_controls({"AfMode": libcamera.controls.AfModeEnum.Manual, "LensPosition": 3.5})
        focus.wait(60)
        assert (focus.lens_position, focus.error) == (3.5, None)
    assert len(seen) > 10
    assert focus.loop.lens.closed


def test_attribute_controls_reach_afcore_and_the_metadata_is_true():
    modes = libcamera.controls.AfModeEnum
    with open_picamera2(lens=StandInLens, prefer="far") as (picam2, focus):
        picam2.start(picam2.create_preview_configuration(VGA))
        picam2.controls.AfMode = modes.Manual
        picam2.controls.LensPosition = 2.0
        focus.wait(60)
        assert focus.lens_position == 2.0
        with picam2.controls as controls:
            controls.LensPosition = 4.0
            controls.FrameRate = 30
        picam2.drop_frames(20)
        metadata = picam2.capture_metadata()
        assert metadata["AfState"] == libcamera.controls.AfStateEnum.Idle
        assert (metadata["LensPosition"], focus.error) == (4.0, None)
        with pytest.raises(RuntimeError, match="not advertised"):
            picam2.controls.Brightnes = 0.5


def test_an_encoder_gets_every_frame_that_focus_does(tmp_path):
    from picamera2.encoders import Encoder

    steps = []
    with open_picamera2(lens=StandInLens) as (picam2, focus):
        focus.observers.append(lambda step: steps.append(step.frame.index))
        picam2.configure(picam2.create_video_configuration(VGA))
        picam2.start_recording(Encoder(), str(tmp_path / "video.yuv"))
        while len(steps) < 40 and focus.error is None:
            time.sleep(0.05)
        picam2.stop_recording()
    assert focus.error is None
    assert (tmp_path / "video.yuv").stat().st_size >= (len(steps) - 1) * 640 * 480 * 3 // 2


def test_a_camera_without_a_lens_is_named_as_such_and_released():
    for _ in range(2):
        with pytest.raises(DeviceError, match="no lens driver"):
            open_board("picamera2")


def test_libcameras_log_passes_through_and_its_lines_parse():
    program = (
        "import check_picamera2 as bed, os, time\n"
        "with bed.open_picamera2(lens=bed.StandInLens, phase=True):\n"
        "    assert 'LIBCAMERA_LOG_FILE' not in os.environ\n"
        "from afdrivers.picamera.phase_log import process_log\n"
        "process_log().drain()\n"
        "print(process_log()._read_to, time.monotonic_ns())"
    )
    run = subprocess.run(
        [sys.executable, "-c", program], cwd=sys.path[0], capture_output=True, check=True
    )
    taken_bytes, ended_ns = map(int, run.stdout.split())
    lines = [line for line in run.stderr.splitlines() if b" INFO Camera " in line]
    assert 0 < len(lines[0]) < taken_bytes
    as_autofocus = lines[0].replace(b" INFO Camera ", b"DEBUG RPiAf ") + b" phase=-7 conf=45"
    reading = parse_line(as_autofocus)
    assert reading[1:] == (-7, 45)
    assert 0 < ended_ns - reading.logged_ns < 600e9  # the log's clock is the frames' clock
