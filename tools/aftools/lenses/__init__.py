"""What `afcore lens` shows and exports."""
