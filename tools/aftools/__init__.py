"""The `afcore` command, baselines and reports."""
