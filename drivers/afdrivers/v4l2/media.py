"""The media controller's graph: which sensor, lens and nodes belong together."""

import ctypes
import errno
import re
from ctypes import c_char, c_uint16, c_uint32
from dataclasses import dataclass

from linuxpy.ioctl import IOWR

from afdrivers.host import Host, Node

SENSOR, LENS = 0x20001, 0x20003

_NEXT_ENTITY = 1 << 31
_ENABLED, _IMMUTABLE = 1, 2


class _EntityDescription(ctypes.Structure):
    _fields_ = (
        ("id", c_uint32),
        ("name", c_char * 32),
        ("function", c_uint32),
        ("unused", c_uint32 * 3),
        ("pads", c_uint16),
        ("links", c_uint16),
        ("reserved", c_uint32 * 4),
        ("major", c_uint32),
        ("minor", c_uint32),
        ("padding", c_char * 176),
    )


class _Pad(ctypes.Structure):
    _fields_ = (("entity", c_uint32), ("index", c_uint16), ("unused", c_uint32 * 3))


class _Link(ctypes.Structure):
    _fields_ = (("source", _Pad), ("sink", _Pad), ("flags", c_uint32), ("reserved", c_uint32 * 2))


class _LinksOfEntity(ctypes.Structure):
    _fields_ = (
        ("entity", c_uint32),
        ("pads", ctypes.POINTER(_Pad)),
        ("links", ctypes.POINTER(_Link)),
        ("reserved", c_uint32 * 4),
    )


_ENUM_ENTITIES = IOWR("|", 1, _EntityDescription)
_ENUM_LINKS = IOWR("|", 2, _LinksOfEntity)
_SETUP_LINK = IOWR("|", 3, _Link)


@dataclass(frozen=True)
class Entity:
    """A block of hardware, or a node that delivers its data."""

    id: int
    name: str
    function: int
    link_count: int
    path: str | None
    """Its device node."""
    sysfs: str
    """The sysfs folder of the chip behind that node."""


def list_entities(host: Host, media: Node) -> list[Entity]:
    """Every entity of a media device."""
    entities: list[Entity] = []
    while True:
        found = _EntityDescription(id=(entities[-1].id if entities else 0) | _NEXT_ENTITY)
        try:
            media.ioctl(_ENUM_ENTITIES, found)
        except OSError as error:
            if error.errno == errno.EINVAL:
                return entities
            raise
        sysfs = f"/sys/dev/char/{found.major}:{found.minor}"
        device = re.search(r"^DEVNAME=(.+)$", host.read_text(f"{sysfs}/uevent"), re.MULTILINE)
        path = f"/dev/{device[1]}" if device else None
        name = found.name.decode(errors="replace")
        entities.append(
            Entity(found.id, name, found.function, found.links, path, f"{sysfs}/device")
        )


def list_links(media: Node, entities: list[Entity]) -> list[_Link]:
    """Every link that leaves one of `entities`."""
    found: list[_Link] = []
    for entity in entities:
        links = (_Link * entity.link_count)()
        media.ioctl(_ENUM_LINKS, _LinksOfEntity(entity=entity.id, links=links))
        # A lens's link to its sensor is counted, but not listed.
        found += [link for link in links if link.source.entity]
    return found


def route_only(media: Node, entities: list[Entity], wanted: set[tuple[int, int, int]]) -> None:
    """Enable the links given as (source entity, pad, sink entity), and disable every other."""
    links = list_links(media, entities)
    for link in sorted(links, key=lambda link: not link.flags & _ENABLED):  # a sink takes one link
        enable = (link.source.entity, link.source.index, link.sink.entity) in wanted
        if not link.flags & _IMMUTABLE and enable != bool(link.flags & _ENABLED):
            link.flags ^= _ENABLED
            media.ioctl(_SETUP_LINK, link)
