"""Damaged files of every kind that we parse give a result or an `InputError`, and nothing else."""

import io
import json
import math
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.records import Channel, Message, Metadata
from mcap.stream_reader import StreamReader
from mcap.writer import CompressionType, Writer
from PIL import Image

from afcore import CameraProfile, InputError
from afcore.io.picture_metadata import read_metadata
from afcore.io.pictures import list_pages, read_picture, write_picture
from afcore.io.position_tables import read_position_table
from afcore.io.profiles import read_toml
from afcore.io.recording import Recording
from afcore.replay import Replay

FIXTURES = Path(__file__).parents[2] / "fixtures"
ROUNDS = 200
ODD_VALUES = (None, True, -1, 0, 10**30, 10**400, 1e308, math.inf, math.nan, "", "x", "f4,(")
ODD_VALUES += ([], [[]], [-1], [1, "x"], {}, {"$array": 99}, {"x": 1})
ODD_BYTES = (b"", b"\0", b"\xff\xff\xff\x7f", b"\n", b'"', b",", b";", b"[", b"=", b"-", b"e999")


def damaged(data, rng):
    """A few runs of bytes overwritten, inserted or cut out."""
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        start, new = rng.randrange(len(data)), rng.choice([*ODD_BYTES, rng.randbytes(1)])
        data[start : start + rng.choice([0, 1, 7, len(new), len(new)])] = new
    return bytes(data)


def with_odd_value(tree, rng):
    """A copy of JSON data in which one value, at any depth, is wrong or missing."""
    if not isinstance(tree, dict | list) or not tree or rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    tree = tree.copy()
    key = rng.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    tree[key] = with_odd_value(tree[key], rng)
    if rng.random() < 0.05:
        del tree[key]
    return tree


def results(read, cases):
    """What was accepted. Both outcomes must occur, or the damage tests nothing."""
    accepted = []
    for seed in range(ROUNDS):
        with suppress(InputError):
            accepted.append(read(cases(random.Random(seed))))
    assert 0 < len(accepted) < ROUNDS
    return accepted


def saved(path, data):
    path.write_bytes(data)
    return path


def test_profiles(tmp_path):
    path = FIXTURES / "profile-v1.toml"
    text, table = path.read_bytes(), read_toml(path)
    profiles = results(
        CameraProfile.load, lambda rng: saved(tmp_path / "a.toml", damaged(text, rng))
    )
    profiles += results(CameraProfile.from_table, lambda rng: odd_table(table, rng))
    assert all(0 < profile.focus_tolerance < math.inf for profile in profiles)


def odd_table(table, rng):
    key = rng.choice(list(table))
    return table | {key: with_odd_value(table[key], rng)}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", b"file,lens_position\na1.png,0.5\na2.png,1.25\na3.png,2\n"),
        ("a.csv", b'Sweep 3\nslice;distance (mm)\n0;"1.200,5"\n1;600\n2;inf\n'),
        ("a.txt", b"a1.png 0.5\na2.png 1.25\na3.png 2\n"),
        ("a.json", b'{"frames":[{"file":"a1.png","pos":1},{"file":"a2.png","pos":2.5}]}'),
    ],
)
def test_position_tables(tmp_path, name, text):
    def case(rng):
        if name == "a.json" and rng.random() < 0.7:
            odd = json.dumps(with_odd_value(json.loads(text), rng))
            return saved(tmp_path / name, odd.encode())
        return saved(tmp_path / name, damaged(text, rng))

    for table in filter(None, results(read_position_table, case)):
        assert np.isfinite(table.positions).all()
        assert len(table.names or table.positions) == len(table.positions)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".pgm", ".bmp", ".webp", ".npy"])
def test_pictures_and_their_metadata(tmp_path, suffix, capfd, recwarn):
    path, pixels = tmp_path / f"a{suffix}", np.arange(96, dtype=np.uint8).reshape(8, 12)
    exif = Image.Exif()
    exif.update({0x10F: "maker", 0x112: 6, 0x11A: 72, 0x8769: {0x829A: 0.01, 0x9206: 0.5}})
    if suffix == ".npy":
        np.save(path, pixels)
    else:
        Image.fromarray(pixels).save(path, exif=exif.tobytes(), icc_profile=b"profile")
    data = path.read_bytes()

    def copy(source):
        page = list_pages(source)[0]
        if math.prod(page.shape) < 10**6:
            read = read_picture(page)
            assert read.shape[:2] == page.shape
            write_picture(tmp_path / "copy.tif", read, metadata=read_metadata(page))

    results(copy, lambda rng: saved(path, damaged(data, rng)))
    assert capfd.readouterr().err == ""
    assert not [warning for warning in recwarn if "PIL" in warning.filename]


def test_the_bytes_of_a_recording(tmp_path):
    path = FIXTURES / "recording-v1.mcap"
    data, whole = path.read_bytes(), [step.decision for step in Recording(path)]

    def case(rng):
        end = rng.choice([2000, len(data)])
        return saved(tmp_path / "a.mcap", damaged(data[:end], rng) + data[end:])

    for decisions in results(lambda file: [step.decision for step in Recording(file)], case):
        assert repr(decisions) == repr(whole[: len(decisions)])


def test_the_steps_of_a_recording_whose_checksums_hold(tmp_path):
    with (FIXTURES / "recording-v1.mcap").open("rb") as file:
        records = list(StreamReader(file).records)
    start = next(record for record in records if isinstance(record, Metadata))
    topics = {record.id: record.topic for record in records if isinstance(record, Channel)}
    messages = [record for record in records if isinstance(record, Message)][:4]

    def case(rng):
        with (tmp_path / "a.mcap").open("wb") as file:
            writer = Writer(file, compression=CompressionType.NONE)
            writer.start()
            writer.add_metadata(start.name, start.metadata)
            odd = rng.choice(messages[1::2])
            for message in messages:
                data = message.data
                if message is odd:
                    data = json.dumps(with_odd_value(json.loads(data), rng)).encode()
                channel = writer.register_channel(topics[message.channel_id], "", 0)
                writer.add_message(channel, 0, data, 0, message.sequence)
            writer.finish()
        return tmp_path / "a.mcap"

    comparisons = results(lambda path: Replay(Recording(path)).run(), case)
    assert {comparison.frames for comparison in comparisons} == {2}


def test_a_record_whose_type_is_damaged_ends_a_recording(tmp_path):
    """No checksum covers that byte, and a step must never get the pixels of the one before."""
    data = (FIXTURES / "recording-v1.mcap").read_bytes()
    chunks = make_reader(io.BytesIO(data)).get_summary().chunk_indexes
    for number, chunk in list(enumerate(chunks))[2:]:
        at = chunk.chunk_start_offset
        recording = Recording(saved(tmp_path / "a.mcap", data[:at] + b"\x86" + data[at + 1 :]))
        assert (len(list(recording)), recording.complete) == (number // 2, False)
