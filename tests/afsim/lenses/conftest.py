from pathlib import Path

import pytest

from afsim.lenses import read_zmx, supplied_glasses

TRIPLET = Path(__file__).parents[2] / "fixtures" / "triplet.zmx"


@pytest.fixture(scope="session")
def triplet():
    return read_zmx(TRIPLET)


@pytest.fixture
def edited(tmp_path):
    """Read the triplet with each old text replaced by the new one after it."""

    def read(*changes, glass=(), encode=str.encode):
        text = TRIPLET.read_text()
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in text
            text = text.replace(old, new, 1)
        (tmp_path / "lens.zmx").write_bytes(encode(text))
        return read_zmx(tmp_path / "lens.zmx", supplied_glasses(glass))

    return read
