"""Distributions: the built-in families, users' own models, and the combinators on them."""

from mlesim.compiler.scipy_substitutes import FACTORIES
from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import Domain
from mlesim.distributions.families import FAMILIES, resolve
from mlesim.distributions.likelihood import FunctionLikelihood, Likelihood
from mlesim.distributions.model import Model
from mlesim.distributions.samples import ColumnSamples, ObjectSamples, Samples
from mlesim.distributions.scipy_model.substitutes import substitute_for

FACTORIES["rv_generic"] = substitute_for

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
