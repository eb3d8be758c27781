"""Trials of the assist light, and the methods that it is compared with."""
