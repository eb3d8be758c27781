"""What `afcore run`, `capture`, `doctor` and `serve` are made of."""
