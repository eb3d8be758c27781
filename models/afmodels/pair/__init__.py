"""The network for depth and deblurring from one dual-pixel pair."""
