"""Focus actuators: coil chips over I2C, the V4L2 focus control and libcamera's `LensPosition`."""
