"""Local searches for a whole batch of samples at once."""
