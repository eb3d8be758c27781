import struct
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afcore import CameraProfile, InputError
from afcore.io.eeprom import MAX_BYTES, decode_image, encode_image
from afcore.profile.field import sample_field_map

FIXTURES = Path(__file__).parents[2] / "fixtures"


def bowl(shape, middle):
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij")
    return (middle - 0.2 * x**2 + 0.05 * y).round(4).tolist()


def unit(shape=(12, 16)):
    return replace(
        CameraProfile.load(FIXTURES / "profile-v1.toml"),
        serial_number="Ä-0042",
        picture_size=(2304, 1296),
        gain_map=bowl(shape, 1.0),
        offset_map=bowl(shape, 0.0),
        flat_field=bowl(shape, 1.1),
    )


def sealed(body, version=1):
    image = struct.pack("<4sHH", b"AFCP", version, len(body) + 12) + body
    return image + struct.pack("<I", zlib.crc32(image))


def test_a_calibration_comes_back_exactly_even_from_a_whole_chips_dump(tmp_path):
    unit().save(tmp_path / "unit.bin")
    image = (tmp_path / "unit.bin").read_bytes()
    (tmp_path / "eeprom").write_bytes(image.ljust(8192, b"\xff"))
    assert len(image) <= MAX_BYTES
    assert CameraProfile.load(tmp_path / "unit.bin") == CameraProfile.load(tmp_path / "eeprom")
    assert CameraProfile.load(tmp_path / "eeprom") == unit()


def test_version_1_has_the_documented_layout_and_skips_unknown_records():
    records = [
        (0x02, b"A7"),
        (0x17, struct.pack("<f", 3)),
        (0x1D, struct.pack("<f", -1.35)),
        (0x50, struct.pack("<4f", 0, 445, 15, 925)),
        (0x60, struct.pack("<BBb2h", 1, 2, 4, 10000, 9500)),
    ]
    body = b"".join(struct.pack("<BH", tag, len(value)) + value for tag, value in records)
    table = {
        "serial_number": "A7",
        "latency_frames": 3,
        "disparity_per_dioptre": -1.35,
        "code_map": [[0, 445], [15, 925]],
        "gain_map": [[1.0, 0.95]],
    }
    assert encode_image(table) == sealed(body)
    assert decode_image(sealed(body + b"\xf0\x01\x00x")) == table
    with pytest.raises(InputError, match="upgrade afcore"):
        decode_image(sealed(body, version=2))


def test_maps_too_fine_to_fit_are_resampled(tmp_path):
    unit((48, 64)).save(tmp_path / "unit.bin")
    stored = CameraProfile.load(tmp_path / "unit.bin").gain_map
    assert (tmp_path / "unit.bin").stat().st_size <= MAX_BYTES
    assert sample_field_map(stored, (48, 64)) == pytest.approx(
        np.array(bowl((48, 64), 1)), abs=0.03
    )
    with pytest.raises(InputError, match="does not fit"):
        replace(unit(), name="x" * 3000).save(tmp_path / "long.bin")


def test_every_flipped_byte_and_every_cut_is_refused():
    image = encode_image(unit((3, 4)).to_table())
    for at in range(len(image)):
        for damaged in (
            image[:at],
            image[:at] + bytes([image[at] ^ 1 << at % 8]) + image[at + 1 :],
        ):
            with pytest.raises(InputError, match=r"damaged|blank"):
                decode_image(damaged)


@given(st.lists(st.tuples(st.sampled_from([1, 0x17, 0x40, 0x50, 0x60, 0x7F]), st.binary())))
def test_nonsense_under_a_good_crc_is_a_profile_or_a_clear_error(records):
    body = b"".join(struct.pack("<BH", tag, len(value)) + value for tag, value in records)
    try:
        assert CameraProfile.from_table(decode_image(sealed(body))).latency_frames >= 1
    except InputError as error:
        assert str(error)


def test_another_units_image_is_not_replaced(tmp_path):
    unit().save(tmp_path / "unit.bin")
    with pytest.raises(InputError, match="calibration of unit"):
        replace(unit(), serial_number="B").save(tmp_path / "unit.bin")
