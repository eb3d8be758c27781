"""The parts of Video4Linux that the drivers share, on linuxpy's kernel structures."""
