"""Deblurring a clip, with what earlier frames showed carried along the scene's motion."""

from afcore.imaging.video.deblurrer import VideoDeblurrer

__all__ = ["VideoDeblurrer"]
