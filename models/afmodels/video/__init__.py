"""The recurrent network that deblurs clips."""
