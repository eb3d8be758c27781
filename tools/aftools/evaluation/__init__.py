"""Scoring autofocus methods over a set of focal stacks."""
