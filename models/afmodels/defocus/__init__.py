"""The defocus network: MobileNetV2 on the spectra of dual-pixel tiles."""
