"""The controller and the loop that runs it."""
