import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from PIL.TiffImagePlugin import IFDRational

from afcore import InputError
from afcore.io.picture_metadata import Metadata, read_metadata
from afcore.io.pictures import (
    declared_gamma,
    evident_gamma,
    list_pages,
    read_pair,
    read_picture,
    to_grey,
    write_picture,
)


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


@pytest.mark.parametrize("suffix", [".nef", ".CR2", ".arw"])
def test_other_raws_go_to_libraw_which_reads_by_content(tmp_path, suffix):
    for name in ("a.dng", f"a{suffix}"):
        write_dng(tmp_path / name, noise((64, 96), np.uint16, 1023), orientation=8)
    assert np.array_equal(read_picture(tmp_path / f"a{suffix}"), read_picture(tmp_path / "a.dng"))
    (tmp_path / f"b{suffix}").write_bytes(bytes(5000))
    with pytest.raises(InputError, match="LibRaw does not know"):
        list_pages(tmp_path / f"b{suffix}")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_raw_is_turned_as_its_tag_says(tmp_path, orientation):
    write_dng(tmp_path / "a.dng", noise((64, 96), np.uint16), orientation)
    assert list_pages(tmp_path / "a.dng")[0].orientation == orientation


COLOURS = np.uint8([[200, 30, 60], [10, 120, 250], [128, 128, 128]])[None].repeat(16, 0)
COLOURS = COLOURS.repeat(32, 1)


@pytest.mark.parametrize(
    "mode, name, options",
    [
        ("CMYK", "a.tif", {}),
        ("CMYK", "a.jpg", {"quality": 100}),
        ("LAB", "a.tif", {"compression": "tiff_lzw"}),
        ("YCbCr", "a.tif", {}),
        ("YCbCr", "a.tif", {"compression": "jpeg"}),
    ],
)
def test_other_colour_spaces_become_rgb(tmp_path, mode, name, options):
    Image.fromarray(COLOURS).convert(mode).save(tmp_path / name, **options)
    error = read_picture(tmp_path / name).astype(int) - COLOURS
    assert np.abs(error[8, 16::32]).max() <= 5
    assert read_metadata(list_pages(tmp_path / name)[0]).icc_profile is None


def test_sixteen_bit_cmyk_and_lab_stay_sixteen_bits(tmp_path):
    inks = np.uint16([[[0, 65535, 32768, 0], [0, 0, 0, 49151]]])
    tifffile.imwrite(tmp_path / "cmyk.tif", inks, photometric="separated")
    assert read_picture(tmp_path / "cmyk.tif").tolist() == [[[65535, 0, 32767], [16384] * 3]]
    # sRGB's blue is L* 29.57, a* 68.30 and b* -112.03 under D50.
    blue = np.int32([[[29.57 * 655.35, 68.30 * 256, -112.03 * 256]]]).astype(np.uint16)
    tifffile.imwrite(tmp_path / "lab.tif", blue, photometric="cielab")
    assert read_picture(tmp_path / "lab.tif")[0, 0].tolist() == pytest.approx(
        [0, 0, 65535], abs=600
    )


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [2, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_alpha_is_kept_when_it_is_asked_for(tmp_path, suffix, channels, dtype):
    pixels, path = noise((40, 60, channels), dtype), tmp_path / f"a{suffix}"
    write_picture(path, pixels)
    assert np.array_equal(read_picture(path, alpha=True), pixels)
    assert np.array_equal(np.atleast_3d(read_picture(path)), pixels[..., :-1])
    write_picture(path, pixels[..., :-1])
    assert (read_picture(path, alpha=True)[..., -1] == np.iinfo(dtype).max).all()


def test_alpha_as_other_programs_store_it(tmp_path):
    stored = np.uint8([[[50, 25, 0, 51], [0, 0, 0, 0]]])
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", extrasamples=["assocalpha"])
    assert read_picture(tmp_path / "a.tif", alpha=True).tolist() == [[[250, 125, 0, 51], [0] * 4]]
    Image.fromarray(COLOURS).quantize().save(tmp_path / "a.png", transparency=0)
    assert set(np.unique(read_picture(tmp_path / "a.png", alpha=True)[..., 3])) == {0, 255}
    Image.fromarray(stored).save(tmp_path / "a.webp", lossless=True)
    assert read_picture(tmp_path / "a.webp", alpha=True)[0, 0].tolist() == [50, 25, 0, 51]


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_sixteen_bit_colour_keeps_its_exif_and_profile(tmp_path, suffix):
    pixels, path = noise((40, 60, 3), np.uint16, 65535), tmp_path / f"a{suffix}"
    profile = imagecodecs.cms_profile("srgb")
    tags = {0x10F: "maker", 0x8769: {0x8827: 400}, 0x8825: {1: "N"}}
    write_picture(path, pixels, metadata=Metadata(tags, profile), lens_position=2.5)
    with Image.open(path) as image:
        exif = image.getexif()
        found = exif[0x10F], exif.get_ifd(0x8769)[0x8827], exif.get_ifd(0x8825)[1]
        assert (*found, image.info["icc_profile"]) == ("maker", 400, "N", profile)
    assert np.array_equal(cv2.imread(str(path), cv2.IMREAD_UNCHANGED)[..., ::-1], pixels)
    assert list_pages(path)[0].lens_position == 2.5


@pytest.mark.parametrize(
    "pixels, profile_gamma, gamma",
    [
        (noise(), None, 2.2),
        (noise(), 1.0, 1.0),
        (noise(dtype=np.uint16, top=16383), None, 1.0),
        (noise(dtype=np.uint16, top=1023) << 6, None, 1.0),
        (noise(dtype=np.uint16) * np.uint16(257), None, 2.2),
        (noise(dtype=np.uint16, top=65535), None, None),
        (noise(dtype=np.uint16, top=65535), 1.8, 1.8),
        (noise(dtype=np.uint16, top=9000), 2.2, 2.2),
    ],
)
def test_gamma_is_declared_or_evident_or_unknown(tmp_path, pixels, profile_gamma, gamma):
    profile = profile_gamma and imagecodecs.cms_profile("gray", gamma=profile_gamma)
    write_picture(tmp_path / "a.tif", pixels, metadata=Metadata(icc_profile=profile))
    declared = declared_gamma(list_pages(tmp_path / "a.tif")[0], pixels)
    assert (declared or evident_gamma(pixels)) == gamma
