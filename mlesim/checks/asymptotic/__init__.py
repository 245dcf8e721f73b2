"""The properties that are limits, a file for each."""
