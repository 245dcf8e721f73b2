"""Distributions: the built-in families, users' own models, and the combinators on them."""

from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import Domain
from mlesim.distributions.families import FAMILIES, resolve
from mlesim.distributions.likelihood import FunctionLikelihood, Likelihood
from mlesim.distributions.model import Model
from mlesim.distributions.samples import ColumnSamples, ObjectSamples, Samples

__all__ = [
    "FAMILIES",
    "ColumnSamples",
    "Distribution",
    "Domain",
    "FunctionLikelihood",
    "Likelihood",
    "Model",
    "ObjectSamples",
    "Samples",
    "resolve",
]
