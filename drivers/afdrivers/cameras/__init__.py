"""Cameras: picamera2, phase-detect sensors through V4L2, and other V4L2 devices."""
