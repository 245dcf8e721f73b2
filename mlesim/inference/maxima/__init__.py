"""What a search has found: an attained maximum, a limit, a spurious peak or no bound."""
