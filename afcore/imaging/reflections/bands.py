"""The filters by which reflections are found and measured."""

import cv2
import numpy as np

from afcore.imaging.planes import Plane

TINY = 1e-14


def gaussian(plane: Plane, sigma: float) -> Plane:
    """An exact Gaussian blur, so that bands made from two of them do not depend on position."""
    return np.asarray(cv2.GaussianBlur(plane, (0, 0), sigma))


def mean(plane: Plane, side: int) -> Plane:
    """Over the square about each pixel."""
    return np.asarray(cv2.blur(plane, (side, side)))


def slope(plane: Plane, axis: int = 1) -> Plane:
    """Per pixel, and by default along the split."""
    return np.asarray(cv2.Sobel(plane, -1, axis, 1 - axis, scale=1 / 8))


def in_cells(plane: Plane, side: int) -> Plane:
    """The mean of each of the cells, about `side` wide, that cover the plane."""
    rows, columns = (max(n // side, 1) for n in plane.shape)
    return np.asarray(cv2.resize(plane, (columns, rows), interpolation=cv2.INTER_AREA))


def fine(plane: Plane) -> Plane:
    """Only along the split: edges across it look alike in both views, however blurred."""
    return slope(plane - gaussian(plane, 1.3))


def broad(plane: Plane) -> Plane:
    return gaussian(plane, 2.5) - gaussian(plane, 8)
