"""Integrals, the distribution function and a sampler, from a log-density alone."""

from mlesim.models.law.distribution import Law
from mlesim.models.law.quadrature import Quadrature, law_of, quadrature_of

__all__ = ["Law", "Quadrature", "law_of", "quadrature_of"]
