"""Autofocus for camera boards. Names load on first use, because numba is slow to import."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
