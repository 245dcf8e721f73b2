"""Saving a study to a folder, and resuming it from there."""
