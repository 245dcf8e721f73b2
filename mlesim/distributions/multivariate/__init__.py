"""Observations that are vectors or matrices: their data, start values and derived samplers."""
