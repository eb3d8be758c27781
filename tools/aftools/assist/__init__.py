"""The work behind `afcore assist`."""
