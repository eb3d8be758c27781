"""Search: each stage keeps its own small state, does no I/O and reads no clock."""
