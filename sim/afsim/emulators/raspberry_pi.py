"""A Raspberry Pi 4 or 5 with a focusing camera module, its kernel drivers and picamera2."""

from dataclasses import replace
from typing import NamedTuple

from afsim.emulators import media_graph
from afsim.emulators.capture import METADATA, CaptureNode, Shutter, encode
from afsim.emulators.coil_chips import CHIP_EMULATORS, ChipEmulator, EmulatedI2cBus
from afsim.emulators.dma_heap import DmaHeap
from afsim.emulators.libcamera import Pipeline, stock_tuning
from afsim.emulators.linux import (
    BRIDGE_READY,
    FOCUS_ABSOLUTE,
    Control,
    EmulatedDevice,
    EmulatedHost,
    I2cAdapter,
)
from afsim.emulators.media_graph import ENABLED, IMMUTABLE, MediaGraph
from afsim.emulators.picamera2_modules import picamera2_module
from afsim.emulators.sony_sensor import EMBEDDED_BYTES, PadFormats, SonySensor
from afsim.module import SimulatedModule

_BUS, _ADDRESS = 10, 0x0C
_PACKED_BAYER = ("pRAA", "pgAA", "pGAA", "pBAA")
_FIRST_EMBEDDED_BYTES = 16384  # until a format is set
_SHAPED_RINGING = 0.2


class _Model(NamedTuple):
    chip: str
    binning: int
    infinity_code: float
    codes_per_dioptre: float
    has_stock_autofocus: bool


MODELS = {
    "imx708": _Model("dw9817", 2, 445, 32, has_stock_autofocus=True),
    "imx519": _Model("ak7375", 2, 0, 4095 / 15, has_stock_autofocus=False),
    "arducam_64mp": _Model("dw9817", 4, 0, 1023 / 15, has_stock_autofocus=False),
}


class KernelLensDriver(EmulatedDevice):
    """Powers its chip while the node is open, and parks it on the last close."""

    def __init__(self, chip: ChipEmulator, name: str) -> None:
        super().__init__()
        self._chip, self._twelve_bits = chip, name == "ak7375"
        first_code = 480 if chip.rest_code else 0
        self.controls[FOCUS_ABSOLUTE] = Control(0, chip.max_code, first_code, apply=self._move)
        self.moves = 0
        """How many positions it has been given."""
        chip.powered = False

    def opened(self) -> None:
        super().opened()
        if self.users == 1:
            self._chip.powered = True
            self._chip.write(b"\x02\x00")
            self._write(self.controls[FOCUS_ABSOLUTE].value)

    def closed(self) -> None:
        super().closed()
        if self.users == 0:
            self._chip.power_cycle()
            self._chip.powered = False

    def _move(self, code: int) -> None:
        self.moves += 1
        self._write(code)

    def _write(self, code: int) -> None:
        register, shift = (0x00, 4) if self._twelve_bits else (0x03, 0)
        self._chip.write(bytes([register]) + (code << shift).to_bytes(2, "big"))


class RaspberryPi(EmulatedHost):
    """The coil rings in full unless its chip is told to shape moves.

    With `bare_chip`, that chip is on the bus with no kernel driver. With `bridge`, afcore's
    libcamera bridge is built.
    """

    def __init__(
        self,
        module: SimulatedModule,
        generation: int = 5,
        model: str = "imx708",
        *,
        bare_chip: str | None = None,
        bridge: bool = False,
    ) -> None:
        super().__init__(module.clock)
        self.module, kind = module, MODELS[model]
        self.files["/proc/device-tree/model"] = f"Emulated Raspberry Pi {generation}"
        self.graph = graph = MediaGraph(self)
        self.sensor = sensor = SonySensor(module, kind.binning, 1 if generation == 5 else 16)
        tree = f"OF_FULLNAME=/soc/i2c@{_BUS}/{model}@1a"
        entity = model if model == "imx708" else f"{model} {_BUS}-001a"
        graph.add(entity, media_graph.SENSOR, sensor, uevent=tree)

        self.chip = CHIP_EMULATORS[bare_chip or kind.chip](self._drive)
        codes_per_dioptre = kind.codes_per_dioptre
        if bare_chip:
            codes_per_dioptre *= self.chip.max_code / CHIP_EMULATORS[kind.chip].max_code
        self._codes = (
            kind.infinity_code * codes_per_dioptre / kind.codes_per_dioptre,
            codes_per_dioptre,
        )
        self.lens_driver = None if bare_chip else KernelLensDriver(self.chip, kind.chip)
        if self.lens_driver:
            driver, chip = ("dw9807", "dw9817-vcm") if kind.chip == "dw9817" else (kind.chip,) * 2
            name = f"{driver} {_BUS}-{_ADDRESS:04x}"
            graph.add(name, media_graph.LENS, self.lens_driver, name=chip)
        held = (_ADDRESS,) if self.lens_driver else ()
        self.devices[f"/dev/i2c-{_BUS}"] = I2cAdapter(EmulatedI2cBus({_ADDRESS: self.chip}), held)

        self.shutter = Shutter(module, sensor.expose)
        self._add_receiver(generation, entity)
        tuning = stock_tuning(kind.has_stock_autofocus)
        self.pipeline = Pipeline(model, generation, sensor, self.lens_driver, graph, tuning)
        self.pipeline.has_plugin = lambda: self.has_loaded_bridge
        self.picamera2 = picamera2_module(self.pipeline)
        if bridge:
            self.bridge = BRIDGE_READY

    def _drive(self, code: int) -> None:
        coil, (infinity_code, codes_per_dioptre) = self.module.coil, self._codes
        ringing = _SHAPED_RINGING if self.chip.ringing_control else 1.0
        if (ringing, codes_per_dioptre) != (coil.spec.ringing, coil.spec.codes_per_dioptre):
            coil.spec = replace(coil.spec, ringing=ringing, codes_per_dioptre=codes_per_dioptre)
        self.module.lens.drive((code - infinity_code) / codes_per_dioptre)

    def _add_receiver(self, generation: int, sensor_entity: str) -> None:
        graph, sensor = self.graph, self.sensor
        driver, image, embedded = ("unicam", "unicam-image", "unicam-embedded")
        if generation == 5:
            driver, image, embedded = ("rp1-cfe", "rp1-cfe-csi2_ch0", "rp1-cfe-embedded")
        self.image_node = CaptureNode(
            self.shutter,
            (driver, driver),
            _PACKED_BAYER,
            sensor.size,
            lambda frame, form: encode(sensor.mosaic(frame), form),
        )
        self.embedded_node = CaptureNode(
            self.shutter,
            (driver, driver),
            ["SENS"],
            (_FIRST_EMBEDDED_BYTES, 1),
            lambda frame, form: sensor.embedded(frame),
            METADATA,
        )
        graph.add(image, media_graph.VIDEO_NODE, self.image_node)
        graph.add(embedded, media_graph.VIDEO_NODE, self.embedded_node)
        self.image_node.heap = self.heap = DmaHeap()
        self.devices["/dev/dma_heap/vidbuf_cached"] = self.heap
        self.image_node.check_pipeline = lambda: (
            self.image_node.pixel_format == sensor.pixel_format
            and self.embedded_node.size == (EMBEDDED_BYTES, 1)
        )
        if generation != 5:
            graph.links[sensor_entity, 0, image] = ENABLED | IMMUTABLE
            graph.links[sensor_entity, 1, embedded] = ENABLED | IMMUTABLE
            # Unicam waits for its embedded node only if someone has that open.
            self.shutter.may_run = lambda: (
                self.image_node.streaming
                and (self.embedded_node.streaming or not self.embedded_node.users)
            )
            return

        # The links are as libcamera leaves them, through the ISP's front end.
        bridge = PadFormats()
        graph.add("csi2", media_graph.BRIDGE, bridge)
        graph.add("pisp-fe", media_graph.BRIDGE, PadFormats())
        graph.add("rp1-cfe-fe_image0", media_graph.VIDEO_NODE, EmulatedDevice())
        graph.links = {
            (sensor_entity, 0, "csi2"): ENABLED | IMMUTABLE,
            (sensor_entity, 1, "csi2"): ENABLED | IMMUTABLE,
            ("csi2", 4, image): 0,
            ("csi2", 4, "pisp-fe"): ENABLED,
            ("csi2", 5, embedded): ENABLED,
            ("pisp-fe", 2, "rp1-cfe-fe_image0"): ENABLED,
        }
        self.embedded_node.check_pipeline = lambda: all(
            bridge.pads.get(pad) == bridge.pads.get(pad + 4) == form
            for pad, form in sensor.sent.items()
        )
        # The sensor starts only when every linked node streams.
        self.shutter.may_run = lambda: (
            graph.enabled() == {("csi2", 4, image), ("csi2", 5, embedded)}
            and all(node.streaming for node in self.shutter.nodes)
        )
