"""A media device: its entities, their sysfs entries, and the links between them."""

import errno
from typing import Any

from afsim.emulators.linux import EmulatedDevice, EmulatedHost, os_error

VIDEO_NODE, SENSOR, LENS, BRIDGE = 0x10001, 0x20001, 0x20003, 0x20000
ENABLED, IMMUTABLE = 1, 2

_VIDEO_MAJOR = 81
_NEXT = 1 << 31


class MediaGraph(EmulatedDevice):
    """/dev/media0. An entity's id, and its node's minor number, follow its place in the list."""

    def __init__(self, host: EmulatedHost) -> None:
        super().__init__()
        self._host = host
        self._entities: list[tuple[str, int]] = []
        self.links: dict[tuple[str, int, str], int] = {}
        """Flags by source, its pad, and sink."""
        host.devices["/dev/media0"] = self

    def add(self, name: str, function: int, device: EmulatedDevice, /, **sysfs: str) -> str:
        """Add an entity and its node. `sysfs` are files of the chip. Returns the node's path."""
        self._entities.append((name, function))
        kind = "video" if function == VIDEO_NODE else "v4l-subdev"
        node = f"{kind}{len(self._host.nodes(kind))}"
        folder = f"/sys/dev/char/{_VIDEO_MAJOR}:{len(self._entities)}"
        self._host.devices[f"/dev/{node}"] = device
        self._host.files[f"{folder}/uevent"] = f"MAJOR={_VIDEO_MAJOR}\nDEVNAME={node}"
        self._host.files |= {f"{folder}/device/{file}": text for file, text in sysfs.items()}
        return f"/dev/{node}"

    def enabled(self) -> set[tuple[str, int, str]]:
        """The links that are on and could be off."""
        return {link for link, flags in self.links.items() if flags == ENABLED}

    def enum_entities(self, answer: Any) -> None:
        number = (answer.id & ~_NEXT) + bool(answer.id & _NEXT)
        if not 0 < number <= len(self._entities):
            raise os_error(errno.EINVAL)
        name, answer.function = self._entities[number - 1]
        answer.id, answer.name, answer.links = number, name.encode(), len(self._links_from(name))
        answer.major, answer.minor = _VIDEO_MAJOR, number

    def enum_links(self, answer: Any) -> None:
        numbers = {name: number for number, (name, _) in enumerate(self._entities, 1)}
        for place, key in enumerate(self._links_from(self._entities[answer.entity - 1][0])):
            link = answer.links[place]
            link.source.entity, link.source.index = answer.entity, key[1]
            link.sink.entity, link.flags = numbers[key[2]], self.links[key]

    def setup_link(self, link: Any) -> None:
        source, sink = (self._entities[end.entity - 1][0] for end in (link.source, link.sink))
        key = (source, link.source.index, sink)
        if self.links.get(key, IMMUTABLE) & IMMUTABLE:
            raise os_error(errno.EINVAL)
        self.links[key] = link.flags

    def _links_from(self, name: str) -> list[tuple[str, int, str]]:
        return [link for link in self.links if link[0] == name]
