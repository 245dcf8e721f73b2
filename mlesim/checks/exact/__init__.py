"""The properties that one data set can refute."""
