"""Where the real captures are. They are other people's, so they lie outside the project."""

import os
from pathlib import Path

DATA = Path(os.environ.get("AFCORE_DATA", Path(__file__).parents[4] / "shared" / "data")).absolute()
