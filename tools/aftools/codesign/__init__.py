"""`afcore lens optimise`: its options, its summary and its report."""
