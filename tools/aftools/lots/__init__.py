"""Lots: testing unit after unit, and the statistics of their results."""
