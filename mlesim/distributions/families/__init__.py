"""The built-in families: a file for each, written as a user would write a model."""

from collections.abc import Callable
from importlib import import_module

from mlesim.distributions.base import Distribution
from mlesim.distributions.model import Model
from mlesim.errors import InputError, suggest

_NAMES = [
    "bernoulli",
    "binomial",
    "poisson",
    "geometric",
    "negative_binomial",
    "exponential",
    "normal",
    "lognormal",
    "gamma",
    "uniform",
    "weibull",
    "beta",
    "cauchy",
    "logistic",
    "laplace",
    "gumbel",
    "student_t",
    "gev",
    "generalized_pareto",
    "von_mises",
    "pareto",
]

FAMILIES: dict[str, Model] = {
    name: getattr(import_module(f"{__name__}.{name}"), name) for name in _NAMES
}
for _name, _family in FAMILIES.items():
    _family.expression = f'"{_name}"'
    _family.family_of = dict.fromkeys(_family.declared, _name)

#: The families that are functions of a size.
SIZED_FAMILIES: dict[str, Callable[[int], Model]] = {
    name: getattr(import_module(f"{__name__}.{name}"), name)
    for name in ("multivariate_normal", "dirichlet", "multinomial", "ordinal")
}


def resolve(model: Distribution | str) -> Distribution:
    """The model itself, or the built-in family of that name."""
    if isinstance(model, Distribution):
        return model
    if isinstance(name := getattr(model, "__name__", model), str) and name in SIZED_FAMILIES:
        raise InputError(f"{name} needs its size, as in mlesim.models.{name}(3).")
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
