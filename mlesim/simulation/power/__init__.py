"""The sample size that gives a test its power."""
