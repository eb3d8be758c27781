"""Learned models and their weights. Names load on first use, and none of them needs torch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
