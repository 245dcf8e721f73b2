"""Integrals, the distribution function and a sampler, from a log-density alone."""

from mlesim.distributions.quadrature.numerical import NumericalDistribution
from mlesim.distributions.quadrature.rule import Quadrature
from mlesim.distributions.quadrature.tail_probability import NumericalTail

__all__ = ["NumericalDistribution", "NumericalTail", "Quadrature"]
