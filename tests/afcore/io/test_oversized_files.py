"""Files that claim or unpack to far more than their size, read under a cap on memory."""

import json
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zstandard
from mcap.data_stream import RecordBuilder
from mcap.records import Chunk
from PIL import Image

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")

CHILD = """
import json, pathlib, resource, sys
import imagecodecs, tifffile, PIL.Image
from afcore import CameraProfile, InputError
from afcore.io.pictures import read_picture
from afcore.io.position_tables import read_position_table
from afcore.io.recording import Recording
from afcore.replay import Replay

readers = {
    ".toml": CameraProfile.load,
    ".csv": read_position_table,
    ".json": read_position_table,
    ".mcap": lambda path: Replay(Recording(path)).run(),
}
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (400 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
errors = {}
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        readers.get(path.suffix, read_picture)(path)
    except InputError as error:
        errors[path.name] = str(error)
print(json.dumps(errors))
"""


def png(side, *chunks):
    header = (b"IHDR", struct.pack(">IIBBBBB", side, side, 16, 6, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in (header, *chunks, (b"IDAT", zlib.compress(bytes(9))), (b"IEND", b""))
    )


def tiff(path, **tags):
    tifffile.imwrite(path, np.zeros((16, 16), np.uint8), compression="zlib", tile=(16, 16))
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in tags.items():
            file.pages.first.tags[name].overwrite(value, dtype="I")


def recording_with_a_bomb():
    """Its chunk owns up to 1 kB, and the zstd frame inside it to a terabyte."""
    data = (Path(__file__).parents[2] / "fixtures" / "recording-v1.mcap").read_bytes()
    end = 8
    while data[end] != 6:  # the first chunk
        end += 9 + int.from_bytes(data[end + 1 : end + 9], "little")
    frame = zstandard.FRAME_HEADER + b"\xc0\0" + (1 << 40).to_bytes(8, "little") + b"\3\0\x10\0"
    builder = RecordBuilder()
    Chunk("zstd", frame, 0, 0, 0, 1000).write(builder)
    return data[:end] + builder.end() + data[end:]


def test_each_is_refused_with_its_cause(tmp_path):
    for name, data in {
        "wide.png": png(100_000),
        "allowed.png": png(13_000),
        "text.png": png(1, (b"zTXt", b"Comment\0\0" + zlib.compress(bytes(1 << 24)))),
        "wide.pgm": b"P5 900000 900000 255 ",
        "nested.json": b"[" * 200_000,
        "nested.toml": b"gain_map = " + b"[" * 200_000,
        "bomb.mcap": recording_with_a_bomb(),
    }.items():
        (tmp_path / name).write_bytes(data)
    Image.new("L", (8, 8)).save(jpeg := tmp_path / "wide.jpg")
    jpeg.write_bytes(jpeg.read_bytes().replace(b"\x08\0\x08\0\x08", b"\x08\xfd\0\xfd\0"))
    tiff(tmp_path / "wide.tif", ImageWidth=20_000, ImageLength=20_000)
    tiff(tmp_path / "channels.tif", ImageWidth=9000, ImageLength=9000, SamplesPerPixel=60_000)
    tiff(tmp_path / "tiles.tif", TileWidth=1 << 20, TileLength=1 << 20)
    with (tmp_path / "wide.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    for name in ("endless.csv", "endless.toml"):
        (tmp_path / name).symlink_to("/dev/zero")

    child = subprocess.run(
        [sys.executable, "-c", CHILD, tmp_path], capture_output=True, text=True, timeout=300
    )
    assert (child.returncode, child.stderr) == (0, "")
    errors = json.loads(child.stdout)
    assert errors.keys() == {path.name for path in tmp_path.iterdir()}
    # Only a picture within the limits may get as far as asking for the memory.
    assert [name for name, error in errors.items() if "memory" in error] == ["allowed.png"]
    for name in ("channels.tif", "tiles.tif", "endless.csv", "endless.toml"):
        assert "over the limit" in errors[name]
    for name in ("wide.png", "wide.jpg", "wide.pgm", "wide.tif"):
        assert "175,000,000 pixels" in errors[name]
