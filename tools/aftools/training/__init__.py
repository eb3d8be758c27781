"""What `afcore train` adds to `afmodels.training`: files in, and progress out."""
