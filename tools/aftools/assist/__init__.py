"""The work behind `afcore assist`, and its trials."""
