"""Stand-ins for hardware, at the level of bytes and system calls, on top of the simulator."""
