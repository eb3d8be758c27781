"""What several jobs share: option values, checks, printing and worker pools."""
