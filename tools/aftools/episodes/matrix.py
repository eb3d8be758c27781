"""The frames-to-focus matrix: every scene and trouble on every kind of evidence, with targets."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from afcore.control.decision import Mode, State
from afsim import Output
from aftools.episodes import scenes, troubles
from aftools.episodes.scenarios import Scenario
from aftools.episodes.scores import Target

EVIDENCE = {
    "pair": Output.PAIR,
    "grid": Output.PHASE | Output.IMAGE,
    "pi": Output.PHASE | Output.CONTRAST,
    "raw": Output.IMAGE,
    "luma": Output.LUMA,
    "isp": Output.CONTRAST,
}
"""What frames carry in each column."""

_GROUPS = {"phase": ("pair", "grid", "pi"), "plain": ("raw", "luma", "isp")}
_DIM_E, _DARK_E, _INDOOR_E = 30.0, 5.0, 300.0

Row = dict[tuple[str, str], Scenario]


def _row(name: str, title: str, targets: Mapping[str, Target], **fields: Any) -> Row:
    """`targets` is keyed by evidence, or by `phase` and `plain` for those with and without it."""
    return {
        (name, key): Scenario(
            name,
            title,
            targets.get(key, targets.get(group, Target())),
            outputs=EVIDENCE[key],
            **fields,
        )
        for group, keys in _GROUPS.items()
        for key in keys
    }


def _trouble(
    name: str, title: str, trouble: troubles.Trouble, light: float = _INDOOR_E, **targets: Target
) -> Row:
    return _row(name, title, targets, trouble=trouble, light=light)


def _fifth(name: str, title: str, trouble: troubles.Trouble | None, **targets: Target) -> Row:
    return _row(name, f"fifth search{title}", targets, trouble=trouble, light=_INDOOR_E, searches=5)


def _latency(frames: float) -> troubles.Trouble:
    return partial(troubles.latency, frames=frames)


# A first search has one round trip of the lens in hand, to learn the camera's timing.
_SCENES = (
    _row(
        "bright",
        "1000 electrons",
        {
            "pair": Target(0.98, 6),
            "grid": Target(0.95, 7),
            "raw": Target(0.98, 13),
            "isp": Target(0.98, 16),
        },
    ),
    _row(
        "dim",
        "30 electrons",
        {
            "pair": Target(0.98, 6),
            "grid": Target(0.95, 8),
            "raw": Target(0.98, 13),
            "isp": Target(0.98, 16),
        },
        light=_DIM_E,
    ),
    _row("dark", "5 electrons", {"pair": Target(0.95, 7)}, light=_DARK_E),
    _row("unknown-gain", "gain and sign not given", {"pair": Target(0.98, 8)}, gain_known=False),
    _row(
        "edges", "only edges along the split", {"pair": Target(0.95, 14)}, scene=scenes.level_edges
    ),
    _row("stripes", "stripes of 8-20 px", {"pair": Target(0.95, 16)}, scene=scenes.stripes),
    _row(
        "two-depths", "two depths: the nearer", {"pair": Target(0.95, 8)}, scene=scenes.two_depths
    ),
    _row(
        "lamps",
        "clipped lamps in the dark",
        {"pair": Target(0.95, 8), "pi": Target(0.93, 12)},
        scene=scenes.lamps,
        light=10.0,
    ),
    _row(
        "blank",
        "blank wall: gives up",
        {"pair": Target(1.0, 16)},
        scene=scenes.blank,
        wanted=State.FAILED,
    ),
    _row(
        "slow",
        "latency 7, told 7",
        {"pair": Target(0.98, 21), "raw": Target(0.95, 29)},
        latency_frames=7,
    ),
    _row(
        "swinging",
        "continuous, swinging",
        {"pair": Target(0.95)},
        scene=scenes.swinging,
        mode=Mode.CONTINUOUS,
    ),
    _row(
        "still",
        "continuous, still and dim",
        {"pair": Target(0.995, travel=0.02)},
        light=_DIM_E,
        mode=Mode.CONTINUOUS,
    ),
)

_SWITCHED: dict[str, Any] = {"phase": Target(0.95, 10), "plain": Target(0.95, 22)}
_FLICKERING: dict[str, Any] = {"phase": Target(0.98, 6), "plain": Target(0.93, 22)}
_SETTLING: dict[str, Any] = {"phase": Target(0.98, 6), "plain": Target(0.95, 18)}

_TROUBLES = (
    _trouble(
        "latency-1.5", "latency 1.5", _latency(1.5), phase=Target(0.98, 6), plain=Target(0.95, 11)
    ),
    _trouble(
        "latency-3",
        "latency 3",
        _latency(3),
        phase=Target(0.98, 8),
        plain=Target(0.95, 13),
        isp=Target(0.95, 18),
    ),
    _trouble("latency-4", "latency 4", _latency(4), phase=Target(0.98, 11), plain=Target(0.95, 16)),
    _trouble(
        "late",
        "late commands",
        troubles.late_commands,
        phase=Target(0.98, 6),
        plain=Target(0.93, 16),
    ),
    _trouble(
        "slow-coil", "slow coil", troubles.slow_coil, phase=Target(0.98, 8), plain=Target(0.95, 12)
    ),
    _trouble(
        "stepper", "stepper", troubles.stepper, phase=Target(0.95, 16), plain=Target(0.93, 30)
    ),
    _trouble("light-on", "light switched up 300x", partial(troubles.lamp, factor=300), **_SWITCHED),
    _trouble(
        "light-off", "light switched down 40x", partial(troubles.lamp, factor=1 / 40), **_SWITCHED
    ),
    _trouble("flicker", "flicker of the whole frame", troubles.flicker, **_FLICKERING),
    _trouble("flicker-bands", "flicker in bands", troubles.flicker_bands, **_FLICKERING),
    _trouble(
        "exposure-up",
        "exposure settling from 1/4",
        partial(troubles.settling, start=1 / 4),
        **_SETTLING,
    ),
    _trouble(
        "exposure-down",
        "exposure settling from 5x",
        partial(troubles.settling, start=5),
        **_SETTLING,
    ),
    _trouble(
        "offset", "disparity offset of 1 px", troubles.disparity_offset, phase=Target(0.93, 14)
    ),
    _row(
        "blank-columns",
        "blank wall, column noise",
        {"phase": Target(0.99, 20)},
        scene=scenes.blank,
        trouble=troubles.column_noise,
        light=_INDOOR_E,
        wanted=State.FAILED,
    ),
    _trouble(
        "held",
        "held, in dim light",
        troubles.held,
        _DIM_E,
        phase=Target(0.98, 6),
        plain=Target(0.95, 13),
        isp=Target(0.90, 18),
    ),
    _trouble("walking", "walking", troubles.walking, phase=Target(0.98, 6), plain=Target(0.70, 30)),
    _trouble(
        "everything",
        "everything at once",
        troubles.everything,
        40.0,
        phase=Target(0.95, 10),
        plain=Target(0.90, 22),
    ),
)

_KNOWN_CAMERAS = (
    _fifth("fifth", "", None, phase=Target(0.98, 3), plain=Target(0.98, 7)),
    _fifth("fifth-latency-3", ", latency 3", _latency(3), phase=Target(0.98, 5)),
    _fifth("fifth-offset", ", offset 1 px", troubles.disparity_offset, phase=Target(0.93, 5)),
    _row(
        "calibrated",
        "calibrated, within 4 dpt",
        {"phase": Target(0.98, 2)},
        light=_INDOOR_E,
        calibrated=True,
        start_within=4.0,
    ),
)

MATRIX = {key: cell for row in (*_SCENES, *_TROUBLES, *_KNOWN_CAMERAS) for key, cell in row.items()}
"""Each cell by row name and evidence. A seed gives a row's cells the same unit, scene and start."""

ROWS = tuple(dict.fromkeys(row for row, _ in MATRIX))

_NAMED_CELLS = (
    ("grid", "sensor's phase grid, bright", "bright", "grid"),
    ("grid-dim", "sensor's phase grid, dim", "dim", "grid"),
    ("no-phase", "no phase, bright", "bright", "raw"),
    ("no-phase-dim", "no phase, dim", "dim", "raw"),
    ("isp", "ISP contrast alone, bright", "bright", "isp"),
    ("isp-dim", "ISP contrast alone, dim", "dim", "isp"),
    ("slow-no-phase", "latency 7, no phase", "slow", "raw"),
)

SCENARIOS = {
    name: cell for row in _SCENES for (name, key), cell in row.items() if key == "pair"
} | {
    name: replace(MATRIX[row, key], name=name, title=title)
    for name, title, row, key in _NAMED_CELLS
}
"""The scenes with no trouble, each under one name, as `afcore demo --scenario` takes them."""
