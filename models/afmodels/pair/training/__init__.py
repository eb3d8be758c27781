"""Training the network for depth and deblurring, which needs torch."""
