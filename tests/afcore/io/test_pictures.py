import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from PIL.TiffImagePlugin import IFDRational

from afcore import InputError
from afcore.io.pictures import list_pages, read_pair, read_picture, to_grey, write_picture


def noise(shape=(40, 60), dtype=np.uint8, top=255):
    return np.random.default_rng(0).integers(0, top, shape, endpoint=True).astype(dtype)


def write_dng(path, mosaic, orientation=1):
    tags = [
        (274, "H", 1, orientation),
        (33421, "H", 2, (2, 2)),
        (33422, "B", 4, (0, 1, 1, 2)),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50714, "H", 1, 64),
        (50717, "H", 1, 1023),
    ]
    tifffile.imwrite(path, mosaic, photometric="cfa", extratags=tags, metadata=None)


@pytest.mark.parametrize("suffix", [".png", ".TIF", ".npy", ".pgm"])
@pytest.mark.parametrize("dtype, top", [(np.uint8, 255), (np.uint16, 1023), (np.uint16, 65535)])
@pytest.mark.parametrize("shape", [(40, 60), (40, 60, 3)])
def test_lossless_formats_keep_every_value(tmp_path, suffix, dtype, top, shape):
    pixels = noise(shape, dtype, top)
    write_picture(tmp_path / f"é{suffix}", pixels)
    read = read_picture(tmp_path / f"é{suffix}")
    assert read.dtype == dtype
    assert np.array_equal(read, to_grey(pixels) if suffix == ".pgm" else pixels)
    assert read_picture(tmp_path / f"é{suffix}", grey=True).shape == (40, 60)


def test_other_writers_files_read_the_same(tmp_path):
    pixels = noise((40, 60, 3), np.uint16, 65535)
    for name in ("a.png", "lzw.tif", "a.ppm"):
        cv2.imwrite(str(tmp_path / name), pixels[..., ::-1])
    planes = np.moveaxis(pixels, 2, 0)
    tifffile.imwrite(tmp_path / "planar.tif", planes, photometric="rgb", byteorder=">")
    np.save(tmp_path / "big_endian.npy", pixels.astype(">u2"))
    cv2.imwrite(str(tmp_path / "alpha.png"), cv2.cvtColor(pixels, cv2.COLOR_RGB2BGRA))
    for path in tmp_path.iterdir():
        assert np.array_equal(read_picture(path), pixels), path


@pytest.mark.parametrize(
    ("data", "values"),
    [
        (b"P2\r\n# raw\r\n2 1\r\n1023\r\n7  1000\r\n", [7, 1000]),
        (b"P3 1 1 100 1 2\n3", [[1, 2, 3]]),
        (b"P1 2 1 1 0", [0, 255]),
        (b"P4 2 1 \x80", [0, 255]),
    ],
)
def test_netpbm_as_text_or_bits(tmp_path, data, values):
    (tmp_path / "a.pnm").write_bytes(data)
    assert read_picture(tmp_path / "a.pnm").tolist() == [values]


def test_a_ten_bit_pgm_is_not_rescaled(tmp_path):
    pixels = noise(dtype=np.uint16, top=1023)
    (tmp_path / "a.pgm").write_bytes(b"P5\n# raw\n60 40\n1023\n" + pixels.astype(">u2").tobytes())
    assert np.array_equal(read_picture(tmp_path / "a.pgm"), pixels)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
@pytest.mark.parametrize("position", [0.0, -0.25, 3.123456789])
def test_the_lens_position_survives(tmp_path, suffix, position):
    write_picture(tmp_path / f"a{suffix}", noise(), lens_position=position)
    assert list_pages(tmp_path / f"a{suffix}")[0].lens_position == position


@pytest.mark.parametrize(
    "metres, dioptres", [((1, 4), 4.0), ((0xFFFFFFFF, 1), 0.0), ((0, 1), None)]
)
def test_exif_subject_distance_gives_the_position(tmp_path, metres, dioptres):
    exif = Image.Exif()
    exif[0x8769] = {0x9206: IFDRational(*metres)}
    Image.fromarray(noise()).save(tmp_path / "a.jpg", exif=exif)
    assert list_pages(tmp_path / "a.jpg")[0].lens_position == dioptres


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright(tmp_path, suffix, orientation):
    image = Image.fromarray(cv2.GaussianBlur(noise(), (0, 0), 2))
    image.getexif()[0x0112] = orientation
    options = {"quality": 100} if suffix == ".jpg" else {}
    image.save(tmp_path / f"a{suffix}", exif=image.getexif(), **options)
    upright = np.array(ImageOps.exif_transpose(image))
    assert list_pages(tmp_path / f"a{suffix}")[0].shape == upright.shape
    assert np.abs(read_picture(tmp_path / f"a{suffix}").astype(int) - upright).max() <= 2


def test_a_dng_is_developed_linear_and_upright(tmp_path):
    mosaic = np.full((64, 96), 64 + 100, np.uint16)
    mosaic[:, 48:] = 64 + 400
    write_dng(tmp_path / "a.DNG", mosaic, orientation=6)
    grey = read_picture(tmp_path / "a.DNG", grey=True)
    assert grey.shape == list_pages(tmp_path / "a.DNG")[0].shape == (96, 64)
    assert grey[80, 32] / grey[16, 32] == pytest.approx(4, rel=0.02)


@pytest.mark.parametrize("suffix", [".tif", ".npy"])
def test_a_file_of_several_pictures_is_read_by_page(tmp_path, suffix):
    stack, path = noise((6, 40, 60)), tmp_path / f"a{suffix}"
    (np.save if suffix == ".npy" else tifffile.imwrite)(path, stack)
    assert np.array_equal([read_picture(page) for page in list_pages(path)], stack)
    with pytest.raises(InputError, match="holds 6 pictures"):
        read_picture(path)
    path.write_bytes(path.read_bytes()[:8000])
    with pytest.raises(InputError, match=f"cannot read .*a{suffix}"):
        list_pages(path)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".pgm", ".npy", ".dng"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.95])
def test_a_truncated_picture_is_named(tmp_path, suffix, share, capfd):
    path = tmp_path / f"cut{suffix}"
    if suffix == ".dng":
        write_dng(path, noise((64, 96), np.uint16))
    else:
        write_picture(path, noise())
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match=f"cannot read .*cut{suffix}"):
        read_picture(path)
    assert capfd.readouterr().err == ""


def test_pickles_and_huge_headers_are_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.full((5, 5), None), allow_pickle=True)
    (tmp_path / "huge.pgm").write_bytes(b"P5 13300 13300 255 ")
    for name in ("objects.npy", "huge.pgm", "missing.png"):
        with pytest.raises(InputError, match=name):
            list_pages(tmp_path / name)


def test_views_that_differ_are_both_named(tmp_path):
    write_picture(tmp_path / "l.png", noise())
    write_picture(tmp_path / "r.png", noise((40, 61)))
    with pytest.raises(InputError, match=r"l\.png is 60x40 uint8, but .*r\.png is 61x40"):
        read_pair(tmp_path / "l.png", tmp_path / "r.png")


def test_nothing_is_written_that_would_lose_data(tmp_path):
    with pytest.raises(InputError, match="cannot hold uint16"):
        write_picture(tmp_path / "a.jpg", noise(dtype=np.uint16))
    with pytest.raises(InputError, match="no lens position"):
        write_picture(tmp_path / "a.npy", noise(), lens_position=1.0)
    assert not list(tmp_path.iterdir())


def test_depth_map_formats(data, tmp_path):
    confidence = read_picture(data / "learnaf-format/test3.exr")
    assert confidence.shape == (504, 378)
    write_picture(tmp_path / "a.exr", confidence)
    assert np.array_equal(read_picture(tmp_path / "a.exr"), confidence)
    assert read_picture(data / "middlebury/Teddy/disp0GT.pfm").shape == (375, 450)
