"""The decision network for focus stacking, and its training."""
