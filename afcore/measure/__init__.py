"""Measurements on pixels: phase and contrast."""
