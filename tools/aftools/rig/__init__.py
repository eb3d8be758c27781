"""Hardware-in-the-loop benches: the rig file, the open bench, its tests and their reports."""
