"""The built-in families: a file for each, written as a user would write a model."""

from importlib import import_module

from mlesim.distributions.model import Model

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
