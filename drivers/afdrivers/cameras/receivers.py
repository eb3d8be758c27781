"""The Raspberry Pi's CSI-2 receivers, and how to route raw pixels and embedded data out of them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from linuxpy.video import raw

from afdrivers.host import Host, Node
from afdrivers.v4l2.media import Entity, route_only

IMAGE_PAD, EMBEDDED_PAD = 0, 1

_ACTIVE = int(raw.SubdevFormatWhence.ACTIVE)
_FIRST_OUTPUT_PAD = 4


class Receiver(NamedTuple):
    """A receiver, by the entity names that Raspberry Pi's kernel gives it."""

    image: str
    embedded: str
    line_alignment: int
    """It pads each line of embedded data to a multiple of this."""
    bridge: str | None = None
    """The entity between the sensor and the nodes, if there is one."""


_RECEIVERS = (
    Receiver("unicam-image", "unicam-embedded", line_alignment=16),
    Receiver("rp1-cfe-csi2_ch0", "rp1-cfe-embedded", line_alignment=1, bridge="csi2"),
)


def find_receiver(names: Iterable[str]) -> Receiver | None:
    """The receiver in a media graph, if it has a node for embedded data."""
    present = {*names, None}
    return next((r for r in _RECEIVERS if {r.image, r.embedded, r.bridge} <= present), None)


def get_pad_format(subdevice: Node, pad: int) -> Any:
    """A pad's `v4l2_mbus_framefmt`."""
    found = raw.v4l2_subdev_format(which=_ACTIVE, pad=pad)
    subdevice.ioctl(raw.IOC.SUBDEV_G_FMT, found)
    return found.format


def set_pad_format(subdevice: Node, pad: int, form: Any) -> Any:
    """Ask for a format, and return the one that the driver chose."""
    asked = raw.v4l2_subdev_format(which=_ACTIVE, pad=pad, format=form)
    subdevice.ioctl(raw.IOC.SUBDEV_S_FMT, asked)
    return asked.format


def covered_width(sensor: Node) -> int:
    """How many unbinned pixels the sensor's mode spans."""
    crop = raw.v4l2_subdev_selection(which=_ACTIVE, pad=IMAGE_PAD, target=raw.SelectionTarget.CROP)
    sensor.ioctl(raw.IOC.SUBDEV_G_SELECTION, crop)
    return int(crop.r.width)


def connect(
    host: Host, media: Node, entities: dict[str, Entity], receiver: Receiver, sensor: Node
) -> None:
    """Carry both of the sensor's pads to their nodes, past the ISP."""
    if receiver.bridge is None:
        return
    bridge = entities[receiver.bridge]
    sinks = {IMAGE_PAD: entities[receiver.image], EMBEDDED_PAD: entities[receiver.embedded]}
    links = {(bridge.id, _FIRST_OUTPUT_PAD + pad, sink.id) for pad, sink in sinks.items()}
    route_only(media, list(entities.values()), links)
    with host.open(str(bridge.path)) as node:
        for pad in sinks:
            form = get_pad_format(sensor, pad)
            set_pad_format(node, pad, form)
            set_pad_format(node, _FIRST_OUTPUT_PAD + pad, form)
