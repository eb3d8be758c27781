"""Bench devices on serial ports: a stage with its light, an I2C bridge and three lenses."""

from afdrivers.serial.bus_pirate import BusPirate
from afdrivers.serial.grbl import GrblStage
from afdrivers.serial.grbl_lens import GrblLens
from afdrivers.serial.optotune import OptotuneLens
from afdrivers.serial.scf4 import Scf4Lens

__all__ = ["BusPirate", "GrblLens", "GrblStage", "OptotuneLens", "Scf4Lens"]
