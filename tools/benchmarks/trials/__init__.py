"""Trials, peers and metrics that only the benchmarks and the acceptance tests use."""
