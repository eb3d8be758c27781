"""From the plug-in's bytes to the controller's frames."""

import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afcore.errors import DeviceError
from afdrivers.bridge.camera import BridgedCamera
from afdrivers.bridge.protocol import parse
from afdrivers.bridge.units import describe_unit

LINE_NS, LINES = 10_000, 800


class Plugin:
    def __init__(self, period_ms, inline=True):
        self.camera, self.steps = BridgedCamera(describe_unit(None, {}, None)), []
        self.camera.loop.observers.append(self.steps.append)
        self.period_ns, self.runs, self.frames, self.time_ns = round(period_ms * 1e6), 0, 0, 10**9
        self.send(mode=[0, 0, 4608, 2592, LINES, inline])

    def send(self, **fields):
        return self.camera.answer(parse(json.dumps(fields).encode()))

    def run(self, frames=1, dropped=0, late=0, **fields):
        self.runs, self.frames = self.runs + 1, self.frames + frames
        self.time_ns += (frames + dropped) * self.period_ns
        sensor = [5_000_000, 2_500_000, LINE_NS, self.period_ns // LINE_NS]
        return self.send(**fields, frame=[self.runs, self.frames, self.time_ns, *sensor, late])

    def each(self, name):
        return [getattr(step.frame, name) for step in self.steps]


def test_a_frame_has_the_sensors_units_turned_into_afcores():
    plugin = Plugin(40)
    plugin.run(phase=[1, 2, -40, 7], confidence=[1, 2, 192, 3], contrast=[2, 1, 5, 2**40])
    frame = plugin.steps[0].frame
    assert (frame.exposure_us, frame.gain, frame.readout_us) == (5000, 2.5, 8000)
    assert frame.timestamp_ns == 10**9 + 32_000_000
    assert (frame.phase.disparity[0, 0], *frame.phase.confidence[0]) == (-2.5, 0.75, 0)
    assert frame.contrast.tolist() == [[5], [2**40]]


def test_a_quick_stream_is_answered_at_about_one_rate_however_often_the_ipa_runs():
    plugin = Plugin(8.32)
    for frames in [1] * 9 + [4] * 3:
        plugin.run(frames)
    assert plugin.each("index") == list(range(6))
    assert min(np.diff(plugin.each("timestamp_ns"))) == 4 * 8_320_000


def test_a_pi_4s_contrast_is_that_of_the_last_frame_answered():
    plugin = Plugin(8.32, inline=False)
    for run, frames in enumerate([1] * 9 + [4]):
        plugin.run(frames, contrast=[1, 1, run - 1])
    assert [grid and grid.item() for grid in plugin.each("contrast")[2:]] == [4, 8]
    assert all(plugin.each("contrast_is_late"))


def test_a_trigger_is_answered_at_once_in_a_quick_stream():
    plugin = Plugin(8.32)
    plugin.run(AfMode=1)
    plugin.run()
    plugin.run(AfTrigger=0)
    assert [step.decision.state for step in plugin.steps] == ["idle", "scanning"]


def test_latency_follows_the_frame_rate_but_not_its_dither():
    plugin, latencies = Plugin(8.32), []
    for period_ms in (8.32, 8.34, 33.3, 33.32, 14.9, 15.0, 14.9, 15.0, 8.32):
        plugin.period_ns = round(period_ms * 1e6)
        plugin.run(frames=4)
        latencies.append(plugin.camera.loop.controller.profile.latency_frames)
    assert latencies == [1, 1, 2, 2, 1, 1, 1, 1, 1]


def test_dropped_frames_leave_a_gap():
    plugin = Plugin(33.33)
    for dropped in (0, 0, 2, 0):
        plugin.run(dropped=dropped)
    assert plugin.each("index") == [0, 1, 4, 5]


@pytest.mark.parametrize(("late", "positions"), [(0, [1, 1, 1, 6, 6]), (1, [1, 1, 1, 1, 6])])
def test_a_late_answer_is_in_force_a_frame_later(late, positions):
    plugin = Plugin(33.33)
    plugin.run()
    plugin.run(LensPosition=6_000_000)
    for was_late in (late, 0, 0):
        plugin.run(late=was_late)
    assert plugin.each("lens_position") == positions


_JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=8) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=10,
)
_KEYS = st.sampled_from(["tuning", "mode", "frame", "phase", "contrast", "LensPosition"])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.binary(max_size=20) | st.dictionaries(_KEYS, _JSON, max_size=2).map(json.dumps))
def test_any_message_is_read_or_refused_by_name(data):
    with suppress(DeviceError):
        message = parse(data)
        assert message.contrast is None or message.contrast.ndim == 2
        assert message.timing is None or all(type(number) is int for number in message.timing)
