"""Training, which needs torch. Nothing that runs on a camera imports it."""
