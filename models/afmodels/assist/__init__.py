"""The active-stereo network of the assist light."""
