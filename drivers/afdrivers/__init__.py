"""Cameras, lenses and serial bench devices. Names load on first use, since most need Linux."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
