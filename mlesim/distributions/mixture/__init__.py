"""Finite mixtures: each value comes from one of several families, chosen by chance."""

from mlesim.distributions.mixture.model import mixture

__all__ = ["mixture"]
