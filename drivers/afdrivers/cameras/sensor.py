"""A phase-detect sensor on a Raspberry Pi, read straight through V4L2 in place of libcamera."""

from contextlib import ExitStack

from linuxpy.video import raw

from afcore.errors import DeviceError
from afcore.frame import Frame
from afdrivers.cameras import receivers
from afdrivers.cameras.embedded import parse_phase_line, phase_line_offset
from afdrivers.cameras.exposure import AutoExposure
from afdrivers.cameras.models import SENSOR_MODELS
from afdrivers.cameras.video import StreamingCamera
from afdrivers.discovery import SensorModule
from afdrivers.faults import FaultLog
from afdrivers.host import Host, Node, device_errors, explain
from afdrivers.pixels.decoder import Bytes, Decoder
from afdrivers.v4l2 import controls
from afdrivers.v4l2.controls import ControlId
from afdrivers.v4l2.dma_heap import find_heap
from afdrivers.v4l2.negotiation import fourcc, negotiate
from afdrivers.v4l2.stream import Buffer, Stream

RAW_LEVELS = (64.0, 1023.0)

_PACKED_BY_BUS_CODE = {0x3007: "pBAA", 0x300E: "pGAA", 0x300A: "pgAA", 0x300F: "pRAA"}


class SensorCamera(StreamingCamera):
    """Frames hold the 12x16 phase grid, and one green pixel in four as their image."""

    def __init__(
        self,
        module: SensorModule,
        *,
        size: tuple[int, int] | None = None,
        upside_down: bool = False,
        host: Host | None = None,
        faults: FaultLog | None = None,
    ) -> None:
        super().__init__(host or Host(), faults or FaultLog())
        if module.no_phase_grid or module.receiver is None:
            raise DeviceError(module.no_phase_grid)
        model, receiver = SENSOR_MODELS[module.model], module.receiver
        self._data: Bytes | None = None
        with ExitStack() as opened, device_errors(f"set up the {module.model}"):
            media, sensor, image, embedded = (
                opened.enter_context(self._host.open(str(path)))
                for path in (
                    module.media,
                    module.path,
                    module.entities[receiver.image].path,
                    module.entities[receiver.embedded].path,
                )
            )
            media.lock()
            pixel_format, size = _set_mode(sensor, size or model.mode, upside_down)
            receivers.connect(self._host, media, module.entities, receiver, sensor)
            buffer_type, raster = negotiate(image, size, pixel_format)
            self._decoder = Decoder(raster)
            _set_embedded_format(embedded, sensor)
            self._exposure = AutoExposure(sensor, size, RAW_LEVELS)

            self.pixel_pitch_um = 2 * model.cell_um * receivers.covered_width(sensor) / size[0]
            """Of the frames' images, and so the unit of their disparity."""
            self._phase_scale = model.cell_um * model.binning / self.pixel_pitch_um
            self._phase_offset = phase_line_offset(size[0], receiver.line_alignment)
            heap_path = find_heap(self._host)
            heap = opened.enter_context(self._host.open(heap_path)) if heap_path else None
            for node, kind, least_bytes, source in (
                (image, buffer_type, self._decoder.least_bytes, heap),
                (embedded, raw.BufType.META_CAPTURE, 0, None),  # only 1 kB of it is read
            ):
                stream = Stream(node, kind, least_bytes, self.faults, source)
                self._streams.append(opened.enter_context(stream))
            self._start()
            self._resources = opened.pop_all()

    def picture(self) -> Bytes:
        """The last frame read, simply developed."""
        if self._data is None:
            raise DeviceError("no frame has been read yet")
        return self._decoder.picture(self._data, *RAW_LEVELS)

    def hold_exposure(self, held: bool = True) -> None:
        """Stop following the light, or start again."""
        self._exposure.held = held

    def _frame(self, index: int, buffer: Buffer) -> Frame:
        embedded = self._partner(buffer)
        phase = None
        if embedded is not None:
            phase = parse_phase_line(embedded.data, self._phase_offset, self._phase_scale)
        if phase is None:
            self.faults.note("phase line", "a frame's phase line was missing or corrupt")
        image = self._decoder.views(buffer.data)[0]
        self._data = buffer.data
        try:
            exposure_us, gain = self._exposure.update(index, image)
        except OSError as error:
            self.faults.note("exposure", str(explain(error, "set the exposure")))
            return Frame(index, buffer.timestamp_ns, image=image, phase=phase)
        return Frame(
            index,
            buffer.timestamp_ns,
            image=image,
            phase=phase,
            exposure_us=exposure_us,
            gain=gain,
            readout_us=self._exposure.readout_us,
        )


def _set_mode(sensor: Node, size: tuple[int, int], turned: bool) -> tuple[str, tuple[int, int]]:
    """Set the mode nearest to `size`, upright unless `turned`. Returns its format and size."""
    if controls.query_control(sensor, ControlId.CAMERA_SENSOR_ROTATION):
        turned ^= controls.get_control(sensor, ControlId.CAMERA_SENSOR_ROTATION) == 180
    for flip in (ControlId.HFLIP, ControlId.VFLIP):
        if controls.query_control(sensor, flip):
            controls.set_control(sensor, flip, turned)
    form = receivers.get_pad_format(sensor, receivers.IMAGE_PAD)  # flips change the Bayer order
    form.width, form.height = size
    form = receivers.set_pad_format(sensor, receivers.IMAGE_PAD, form)
    if form.code not in _PACKED_BY_BUS_CODE:
        raise DeviceError(f"the sensor sends bus format {form.code:#x}, not 10-bit Bayer")
    return _PACKED_BY_BUS_CODE[form.code], (form.width, form.height)


def _set_embedded_format(node: Node, sensor: Node) -> None:
    pad = receivers.get_pad_format(sensor, receivers.EMBEDDED_PAD)
    form = raw.v4l2_format(type=raw.BufType.META_CAPTURE)
    form.fmt.meta.dataformat, form.fmt.meta.buffersize = fourcc("SENS"), pad.width * pad.height
    node.ioctl(raw.IOC.S_FMT, form)
