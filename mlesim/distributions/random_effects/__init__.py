"""Regression with normal random effects for one grouping factor."""

from mlesim.distributions.random_effects.building import with_random_effects
from mlesim.distributions.random_effects.model import MixedModel

__all__ = ["MixedModel", "with_random_effects"]
