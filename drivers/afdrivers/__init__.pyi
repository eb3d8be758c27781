# The public names. lazy_loader reads this file, and imports each name on first use.
from .board import Board as Board
from .board import open_board as open_board
from .host import Host as Host
from .lenses.chips import CoilChip as CoilChip
from .lenses.chips import Write as Write
from .lenses.coded import CodedLens as CodedLens
from .lenses.i2c import I2cLens as I2cLens
from .picamera.focus import Focus as Focus
from .picamera.integration import open_picamera2 as open_picamera2
from .profiles import find_profile as find_profile
