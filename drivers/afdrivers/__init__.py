"""Cameras, lenses and serial bench devices."""
