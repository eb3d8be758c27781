"""A calibration or a recording, in the forms that firmware needs."""
