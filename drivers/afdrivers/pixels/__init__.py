"""From the bytes of a capture buffer to arrays."""
