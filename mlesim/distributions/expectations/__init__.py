"""The expected information and Firth's adjustment, for a batch of samples, each at its own theta.

`information/` answers the same questions with more care, for one theta in some milliseconds.
"""
