"""The work behind `afcore replay`."""
