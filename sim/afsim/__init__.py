"""A simulated camera: scenes, optics, sensor and coil."""
