"""Finding cameras and lenses. Nothing here writes to a device."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from afdrivers.cameras.models import SENSOR_MODELS
from afdrivers.cameras.receivers import Receiver, find_receiver
from afdrivers.host import Host, Node
from afdrivers.lenses.chips import known_chip
from afdrivers.v4l2.controls import ControlId, query_control
from afdrivers.v4l2.media import LENS, SENSOR, Entity, list_entities
from afdrivers.v4l2.negotiation import describe_node


@dataclass(frozen=True)
class KernelLens:
    """A lens that a kernel driver holds."""

    path: str
    chip: str | None
    """From the device tree, if it names a chip that afcore can drive."""
    i2c: tuple[int, int] | None
    """Its bus and address."""


@dataclass(frozen=True)
class SensorModule:
    """A sensor on a board's own camera port."""

    model: str
    path: str
    media: str
    entities: dict[str, Entity]
    receiver: Receiver | None
    lens: KernelLens | None
    tree_path: str
    """Its place in the device tree, by which picamera2 numbers cameras."""

    @property
    def place(self) -> str:
        """Which sensor it is, as far as can be told: modules give no serial number."""
        return f"{self.model} at {self.tree_path}"

    @property
    def no_phase_grid(self) -> str | None:
        """Why its phase grid cannot be read, if it cannot."""
        if self.model not in SENSOR_MODELS:
            return f"the {self.model} reports no phase grid"
        if self.receiver is None:
            return f"this kernel has no embedded-data node for the {self.model}"
        return None


@dataclass(frozen=True)
class Webcam:
    """A video node that is a whole camera."""

    path: str
    name: str
    has_focus: bool


@dataclass
class Survey:
    """What is connected."""

    sensors: list[SensorModule] = field(default_factory=list)
    """In picamera2's order."""
    webcams: list[Webcam] = field(default_factory=list)
    lenses: list[KernelLens] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    """Nodes that this user may not open."""

    def lens_of(self, video_path: str) -> KernelLens | None:
        """The lens of the sensor whose graph has that node."""
        graphs = [s for s in self.sensors if video_path in (e.path for e in s.entities.values())]
        return graphs[0].lens if len(graphs) == 1 else None


def survey(host: Host | None = None) -> Survey:
    """Look at every media and video node."""
    host, found = host or Host(), Survey()
    looks: dict[str, Callable[[Host, Node, Survey], None]] = {
        "media": _look_at_graph,
        "video": _look_at_video,
    }
    for prefix, look in looks.items():
        for path in host.nodes(prefix):
            try:
                with host.open(path) as node:
                    look(host, node, found)
            except PermissionError:
                found.refused.append(path)
            except OSError:
                continue  # one broken node must not hide the others
    found.sensors.sort(key=lambda sensor: sensor.tree_path, reverse=True)
    return found


def _look_at_graph(host: Host, node: Node, found: Survey) -> None:
    entities = list_entities(host, node)
    lenses = [_lens(host, e, e.path) for e in entities if e.function == LENS and e.path]
    sensors = [e for e in entities if e.function == SENSOR and e.path]
    by_name = {entity.name: entity for entity in entities}
    found.lenses += lenses
    for sensor in sensors:
        tree = re.search(r"^OF_FULLNAME=(.*)$", host.read_text(f"{sensor.sysfs}/uevent"), re.M)
        found.sensors.append(
            SensorModule(
                model=re.sub(r" \d+-[0-9a-f]{4}$", "", sensor.name),
                path=str(sensor.path),
                media=node.path,
                entities=by_name,
                receiver=find_receiver(by_name),
                lens=lenses[0] if len(lenses) == len(sensors) == 1 else None,
                tree_path=tree[1] if tree else "",
            )
        )


def _lens(host: Host, entity: Entity, path: str) -> KernelLens:
    # The entity is named after the driver, which calls a DW9817 a DW9807.
    chip = host.read_text(f"{entity.sysfs}/name").removesuffix("-vcm")
    place = re.search(r" (\d+)-([0-9a-f]{4})$", entity.name)
    i2c = (int(place[1]), int(place[2], 16)) if place else None
    return KernelLens(path, chip if known_chip(chip) else None, i2c)


def _look_at_video(host: Host, node: Node, found: Survey) -> None:
    driver, name, buffer_type = describe_node(node)
    if buffer_type is not None:
        has_focus = query_control(node, ControlId.FOCUS_ABSOLUTE) is not None
        if has_focus or driver == "uvcvideo":
            found.webcams.append(Webcam(node.path, name, has_focus))
