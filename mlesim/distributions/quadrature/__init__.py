"""Integrals, the distribution function and a sampler, from a log-density alone."""

from mlesim.distributions.quadrature.distribution import Law
from mlesim.distributions.quadrature.quadrature import Quadrature, law_of, quadrature_of

__all__ = ["Law", "Quadrature", "law_of", "quadrature_of"]
