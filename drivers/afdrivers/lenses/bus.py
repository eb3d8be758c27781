"""What a coil driver needs of an I2C bus."""

from typing import Protocol


class I2cBus(Protocol):
    """Each call is one transaction with a 7-bit address. A NACK raises OSError or DeviceError."""

    def write(self, address: int, data: bytes) -> None: ...

    def read_byte(self, address: int) -> int: ...
