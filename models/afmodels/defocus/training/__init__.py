"""Training the defocus network, which needs torch."""
