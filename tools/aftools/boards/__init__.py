"""What `afcore run`, `capture` and `doctor` are made of."""
