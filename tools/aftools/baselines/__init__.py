"""What afcore is measured against, each at its best settings."""
