"""Reading and writing V4L2 controls."""

import ctypes
import errno
from typing import NamedTuple

from linuxpy.video import raw

from afdrivers.host import Node

ControlId = raw.ControlID


class ControlRange(NamedTuple):
    """The values that a control takes."""

    lowest: int
    highest: int
    step: int

    def nearest(self, value: float) -> int:
        """The allowed value closest to `value`."""
        steps = round((min(max(value, self.lowest), self.highest) - self.lowest) / self.step)
        return self.lowest + self.step * min(steps, (self.highest - self.lowest) // self.step)


def query_control(node: Node, control: int) -> ControlRange | None:
    """A control's range, or None if the node lacks it."""
    query = raw.v4l2_queryctrl(id=control)
    try:
        node.ioctl(raw.IOC.QUERYCTRL, query)
    except OSError as error:
        if error.errno in (errno.EINVAL, errno.ENOTTY):
            return None
        raise
    if query.flags & raw.ControlFlag.DISABLED:
        return None
    return ControlRange(query.minimum, query.maximum, max(query.step, 1))


def get_control(node: Node, control: int) -> int:
    """The value last set."""
    answer = raw.v4l2_control(id=control)
    node.ioctl(raw.IOC.G_CTRL, answer)
    return int(answer.value)


def get_wide_control(node: Node, control: int) -> int:
    """A 64-bit control's value."""
    answer = raw.v4l2_ext_control(id=control)
    node.ioctl(raw.IOC.G_EXT_CTRLS, raw.v4l2_ext_controls(count=1, controls=ctypes.pointer(answer)))
    return int(answer.value64)


def set_control(node: Node, control: int, value: int) -> None:
    """Set a control. Drivers clamp without a word, so stay within its range."""
    node.ioctl(raw.IOC.S_CTRL, raw.v4l2_control(control, value))
