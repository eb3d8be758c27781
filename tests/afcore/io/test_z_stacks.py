import numpy as np
import pytest
import tifffile

from afcore import InputError
from afcore.io.page import Scale
from afcore.io.pictures import list_pages, read_picture
from afcore.io.stack_reader import open_stack

ZCYX = np.random.default_rng(0).integers(0, 4000, (5, 2, 24, 32)).astype(np.uint16)
IMAGEJ = {"imagej": True, "resolution": (4, 4)}
MICRONS = {"unit": "\\u00B5m", "spacing": 0.5}
OME = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 0.5}


def pixels_of(stack):
    return np.array([one.read()[0] for one in stack.slices])


@pytest.mark.parametrize(
    "axes, options, header",
    [
        ("ZCYX", IMAGEJ, MICRONS),
        ("ZCYX", IMAGEJ | {"truncate": True}, MICRONS),
        ("ZCYX", IMAGEJ | {"truncate": True, "byteorder": ">"}, MICRONS),
        ("ZCYX", IMAGEJ | {"compression": "zlib"}, MICRONS),
        ("ZCYX", {"ome": True}, OME),
        ("CZYX", {"ome": True, "compression": "zlib", "tile": (16, 16)}, OME),
        ("CZYX", {"ome": True, "bigtiff": True}, OME),
        ("CZYX", {}, {}),
        ("ZYXS", {"planarconfig": "contig"}, {}),
    ],
)
def test_channels_slices_and_calibration(tmp_path, axes, options, header):
    data = ZCYX.transpose(["ZCYX".index(axis) for axis in axes.replace("S", "C")])
    tifffile.imwrite(
        tmp_path / "a.tif",
        data,
        photometric="minisblack",
        metadata={"axes": axes, **header},
        **options,
    )
    stack = open_stack(tmp_path)
    assert np.array_equal([pixels_of(one) for one in stack.channels], ZCYX.swapaxes(0, 1))
    assert np.array_equal(stack.slices[3].read(grey=True)[0], ZCYX[3].sum(axis=0) // 2)
    if header:
        assert (stack.positions, stack.unit) == ((0, 0.5, 1, 1.5, 2), "um")
        assert stack.slices[0].views[0].scale == Scale("um", (0.25, 0.25), "um", 0.5)


def test_a_file_for_each_slice_may_hold_channels(tmp_path):
    for z, planes in enumerate(ZCYX):
        tifffile.imwrite(tmp_path / f"z{z}.tif", planes, imagej=True, metadata={"axes": "CYX"})
    assert np.array_equal(pixels_of(open_stack(tmp_path).channels[1]), ZCYX[:, 1])
    with pytest.raises(InputError, match="holds 2 channels"):
        read_picture(tmp_path / "z0.tif")
    with pytest.raises(InputError, match="2 channels and one slice"):
        open_stack(tmp_path / "z0.tif")


def test_a_sweep_saved_as_time_points_is_a_stack(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", ZCYX[:, 0], **IMAGEJ, metadata={"axes": "TYX", **MICRONS})
    stack = open_stack(tmp_path)
    assert np.array_equal(pixels_of(stack), ZCYX[:, 0]) and stack.unit is None


def test_a_lookup_table_leaves_the_values_alone(tmp_path):
    grey, green = ZCYX[:, 0].astype(np.uint8), np.zeros((3, 256), np.uint16)
    green[1] = np.arange(256) * 256
    tifffile.imwrite(
        tmp_path / "a.tif", grey, imagej=True, colormap=green, metadata={"axes": "ZYX"}
    )
    assert np.array_equal(pixels_of(open_stack(tmp_path)), grey)


def test_what_is_more_than_one_stack_is_refused(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", ZCYX, imagej=True, metadata={"axes": "TZYX"})
    with pytest.raises(InputError, match="5 T by 2 Z; save one time point"):
        open_stack(path)
    with tifffile.TiffWriter(path, ome=True) as file:
        for position in range(2):
            file.write(ZCYX[:, position], metadata={"axes": "ZYX"})
    with pytest.raises(InputError, match="2 separate stacks"):
        open_stack(path)
    for name in "ab":
        tifffile.imwrite(
            tmp_path / f"{name}.tif", ZCYX[:, 0], imagej=True, metadata={"axes": "ZYX"}
        )
    with pytest.raises(InputError, match="whole z-stack among other pictures"):
        open_stack(tmp_path)


def test_a_cut_stack_of_one_directory_is_named(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", ZCYX, imagej=True, truncate=True)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(InputError, match="truncated"):
        list_pages(path)


@pytest.mark.parametrize(
    "name, count, step", [("brightfield", 34, 0.3), ("microtubules", 31, 0.05)]
)
def test_real_stacks_have_their_spacing(data, name, count, step):
    stack = open_stack(data / "sweeps" / f"{name}.tif")
    assert (stack.positions, stack.unit) == (pytest.approx(np.arange(count) * step), "um")
    assert stack.notes == ()
    assert np.array_equal(pixels_of(stack), tifffile.imread(data / "sweeps" / f"{name}.tif"))
