import json

import pytest
from PIL import Image
from typer.testing import CliRunner

from afcore.errors import InputError
from aftools.cli.application import app
from aftools.common.options import parse_aim


@pytest.mark.slow
def test_a_clip_shows_both_sides(tmp_path):
    path = tmp_path / "clip.webp"
    said = json.loads(CliRunner().invoke(app, ["clip", "-o", str(path), "--json"]).stdout)
    assert said["afcore"]["sharp"] > said["libcamera"]["sharp"]
    with Image.open(path) as clip:
        assert clip.n_frames == 180 and clip.width > 2 * clip.height


def test_windows_on_the_command_line():
    assert parse_aim(["0, 0, .5, 1"], 0, False)["window"] == (0, 0, 0.5, 1)
    several = parse_aim(["0,0,.2,1", ".5,0,.2,1,2"], 0, False)["windows"]
    assert [each.weight for each in several] == [1, 2]
    with pytest.raises(InputError, match="x, y, width, height"):
        parse_aim(["left"], 0, False)
