"""The imaging commands' work, from files to files."""
