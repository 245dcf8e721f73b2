"""Observations that are known only to lie beyond a time, or between two."""

from mlesim.distributions.censoring.model import CensoredModel, censored

__all__ = ["CensoredModel", "censored"]
