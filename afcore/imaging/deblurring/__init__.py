"""Deblurring: find the blur of each part of the picture, then deconvolve both views at once."""

from afcore.imaging.deblurring.measured import MeasuredKernels
from afcore.imaging.deblurring.pipeline import deblur

__all__ = ["MeasuredKernels", "deblur"]
