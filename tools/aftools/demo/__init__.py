"""`afcore demo`: one simulated search beside the baseline, and a picture of it."""
