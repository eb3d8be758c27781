"""Timing beside the peers. Not installed."""
