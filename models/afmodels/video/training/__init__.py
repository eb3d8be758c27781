"""Training the recurrent network. It needs torch."""
