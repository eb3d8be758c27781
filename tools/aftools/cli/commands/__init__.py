"""One module for each `afcore` command. They import heavy libraries only when run."""
