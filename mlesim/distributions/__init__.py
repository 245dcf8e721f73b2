"""Distributions: the built-in families, users' own models, and the combinators on them."""

from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import Domain
from mlesim.distributions.families import FAMILIES
from mlesim.distributions.likelihood import FunctionLikelihood, Likelihood
from mlesim.distributions.model import Model
from mlesim.distributions.samples import ColumnSamples, ObjectSamples, Samples
from mlesim.errors import InputError, suggest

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


def resolve(model: Distribution | str) -> Distribution:
    """The model itself, or the built-in family of that name."""
    if isinstance(model, Distribution):
        return model
    if not isinstance(model, str):
        raise InputError(
            f"A model is an mlesim.Model or a family's name, not {model!r}. "
            "For a SciPy distribution, use mlesim.from_scipy."
        )
    if model not in FAMILIES:
        raise InputError(
            f"There is no family {model!r}.{suggest(model, FAMILIES)} "
            f"The families are {', '.join(FAMILIES)}."
        )
    return FAMILIES[model]
