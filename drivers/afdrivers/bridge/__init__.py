"""afcore as libcamera's `rpi.af`, through a plug-in. docs/attach.md describes it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
