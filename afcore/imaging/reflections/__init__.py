"""Separating a sharp scene from a defocused reflection (after Punnappurath and Brown 2019).

The scene is the same in both views, so their difference holds the reflection alone.
"""

from afcore.imaging.reflections.pipeline import dereflect, has_reflection

__all__ = ["dereflect", "has_reflection"]
