"""`afcore doctor --check`: measuring on a real camera what its drivers assume."""
