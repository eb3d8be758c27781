import csv
import json
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from afcore import Autofocus, CameraProfile, FocusLoop, InputError
from afcore.io.recorder import Recorder
from afdrivers.lenses.scale import CodeScale
from afdrivers.profiles import at_pitch, find_profile
from afdrivers.profiles.libcamera import af_block
from afsim import ModuleSpec, Output, Scene, SimulatedModule, textures
from aftools.export.c_header import CHeader
from aftools.export.exporting import export, export_profile
from aftools.export.libcamera_tuning import tuning_for
from aftools.export.vectors import frame_of

UNIT = replace(
    find_profile("camera-module-3"),
    serial_number='*/ "A\\7" ??/\né',
    lens_range=(-0.4, 11.823),
    code_map=((0.0, 457.52), (4.1667, 587.93), (8.3333, 719.01)),
    disparity_per_dioptre=-1.7123,
    settling_time_ms=7.7871,
    gain_map=np.random.default_rng(0).uniform(0.5, 1.2, (12, 16)).tolist(),
    offset_map=[[-0.0056, 0.008], [0.3, -0.0101]],
    gain_curve=((0.56, 0.9753), (4.4865, 1.1038)),
)
STOCK = {
    "version": 2.0,
    "target": "pisp",
    "algorithms": [
        {"rpi.black_level": {"black_level": 4096}},
        {
            "rpi.af": {
                "ranges": {"macro": {"min": 3.0, "max": 15.0, "default": 4.0}},
                "speeds": {"normal": {"pdaf_gain": -0.016, "max_slew": 1.5}},
                "map": [0.0, 445, 15.0, 925],
            }
        },
    ],
}
READER = r"""
#include <stdio.h>
#include "unit.h"
#include "unit.h"
#define SHOW(cells, NAME) \
    for (i = 0; i < (int)(sizeof cells / sizeof cells[0][0]); i++) \
        printf("%.17g ", cells[i / NAME##_COLUMNS][i % NAME##_COLUMNS] \
            / (double)(1L << NAME##_SHIFT)); \
    printf("%g\n", NAME##_MAX_ERROR)
#define ONE(NAME) printf("%.17g %g\n", NAME / (double)(1L << NAME##_SHIFT), NAME##_MAX_ERROR)
int main(void) {
    int i;
    SHOW(afcore_gain_map, AFCORE_GAIN_MAP);
    SHOW(afcore_offset_map, AFCORE_OFFSET_MAP);
    ONE(AFCORE_PHASE_GAIN);
    ONE(AFCORE_SETTLING_TIME);
    for (i = -200; i < 1400; i++) printf("%ld ", (long)afcore_lens_code(i * 65536 / 100));
    printf("\n%d %d\n%s", AFCORE_LATENCY_FRAMES, AFCORE_LATENCY_FRAMES_LENS_POSITION,
           AFCORE_SERIAL_NUMBER);
    return 0;
}
"""


def test_the_header_compiles_and_reads_back_within_its_stated_errors(tmp_path):
    (tmp_path / "unit.h").write_text(CHeader(UNIT).text)
    (tmp_path / "read.c").write_text(READER)
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror"]
    subprocess.run(["gcc", *strict, "read.c", "-o", "read"], cwd=tmp_path, check=True)
    *tables, codes, latencies, serial = (
        subprocess.check_output([tmp_path / "read"]).decode().split("\n", 6)
    )
    keys = ("gain_map", "offset_map", "disparity_per_dioptre", "settling_time_ms")
    for key, line in zip(keys, tables, strict=True):
        *values, stated = map(float, line.split())
        error = np.abs(np.ravel(getattr(UNIT, key)) - values).max()
        assert 0.9 * stated <= error <= stated < 1e-4
    scale = CodeScale(UNIT, 0, 1023)
    expected = [scale.code(scale.clamp(i / 100)) for i in range(-200, 1400)]
    differences = np.abs(np.array(codes.split(), int) - expected)
    assert differences.max() <= 1 and differences.mean() < 0.02  # only at ties
    assert (latencies, serial) == ("2 6", UNIT.serial_number)


def test_a_tuning_keeps_its_base_and_takes_the_units_map_and_gain(tmp_path):
    tuning = tuning_for(UNIT, STOCK)
    block = af_block(tuning)
    assert (tuning["target"], tuning["algorithms"][0]) == ("pisp", STOCK["algorithms"][0])
    assert block["ranges"]["macro"] == {"min": 3.0, "max": 11.823, "default": 4.0}
    assert np.interp(0, block["map"][::2], block["map"][1::2]) == 457.52
    assert (block["map"][0], block["map"][-2]) == UNIT.lens_range
    assert block["speeds"]["normal"] == {
        "pdaf_gain": pytest.approx(0.275 / (16 * -1.7123), rel=1e-4),
        "max_slew": 1.5,
    }
    # The sensor's phase does not change with the size of picture that was calibrated.
    assert af_block(tuning_for(at_pitch(UNIT, 11.2), STOCK))["speeds"] == block["speeds"]
    with pytest.raises(InputError, match="needs a code_map"):
        tuning_for(CameraProfile(), STOCK)


@pytest.mark.parametrize(("offset_dioptres", "warns"), [(0.1, False), (-0.5, True)])
def test_an_offset_that_a_tuning_cannot_hold_is_named(tmp_path, offset_dioptres, warns):
    unit = replace(UNIT, disparity_offset=offset_dioptres * UNIT.disparity_per_dioptre)
    notes = export_profile(unit, tmp_path / "unit.json")
    assert any("miss by 0.50 dioptre" in note for note in notes) == warns


@pytest.fixture(params=[Output.PAIR, Output.PHASE | Output.CONTRAST])
def recording(request, tmp_path):
    scene = Scene.flat(textures.dead_leaves(1), 4.0)
    module = SimulatedModule(scene, ModuleSpec(outputs=request.param))
    loop = FocusLoop(module.camera, module.lens, Autofocus(module.profile, limits=(0, 9)))
    with Recorder(tmp_path / "run.mcap", loop):
        loop.focus()
        loop.send("move_to", 2.0)
        loop.step()
    return str(tmp_path / "run.mcap")


def test_vectors_alone_reproduce_their_decisions(recording, tmp_path):
    export(recording, tmp_path / "v.jsonl", None, None)
    header, *vectors = map(json.loads, (tmp_path / "v.jsonl").read_text().splitlines())
    controller = Autofocus(CameraProfile.from_table(header["profile"]), **header["settings"])
    for vector in vectors:
        for name, *arguments in vector["controls"]:
            getattr(controller, name)(*arguments)
        decision = controller.step(frame_of(vector["input"]))
        assert decision.lens_position == vector["output"]["lens_position"]
        assert decision.state == vector["output"]["state"]
    positions = [vector["output"]["lens_position"] for vector in vectors]
    assert positions[-2:] == pytest.approx([4, 2], abs=0.3)

    export(recording, tmp_path / "v.csv", None, None)
    rows = list(csv.DictReader((tmp_path / "v.csv").read_text().splitlines()))
    assert [float(row["output_lens_position"]) for row in rows] == positions
    assert float(rows[1]["disparity_2_3"]) == vectors[1]["input"]["disparity"][2][3]
    assert "limits 0.0 9.0" in rows[0]["controls"] and rows[-1]["controls"] == "move_to 2.0"


@pytest.mark.parametrize(
    ("output", "base", "prefix", "message"),
    [
        ("unit.c", None, None, "name it .h"),
        ("unit.csv", None, None, "need a recording"),
        ("unit.h", "stock.json", None, "only for a .json"),
        ("unit.h", None, "a b", "C identifier"),
        ("stock.json", "stock.json", None, "over the input"),
    ],
)
def test_mistakes_are_named(tmp_path, monkeypatch, output, base, prefix, message):
    monkeypatch.chdir(tmp_path)
    Path("stock.json").write_text(json.dumps(STOCK))
    with pytest.raises(InputError, match=message):
        export("camera-module-3", Path(output), base and Path(base), prefix)


@pytest.mark.slow
def test_the_command_writes_an_image_that_loads(afcore_command, tmp_path):
    UNIT.save(tmp_path / "unit.toml")
    done = afcore_command("export", "unit.toml", "-o", "unit.bin", "--json")
    assert "of 2048 bytes" in json.loads(done.stdout)["notes"][0]
    assert CameraProfile.load(tmp_path / "unit.bin").code_map == UNIT.code_map
