"""The forms that an estimator may take, behind one interface."""

from mlesim.distributions import FAMILIES
from mlesim.distributions.base import Distribution
from mlesim.errors import InputError, suggest
from mlesim.simulation.estimators.base import Estimator
from mlesim.simulation.estimators.estimate import Estimate
from mlesim.simulation.estimators.maximum_likelihood import MaximumLikelihood, mle
from mlesim.simulation.estimators.user_functions import UserFunction, batched, require_one_argument
from mlesim.simulation.sources import Origin

__all__ = [
    "Estimate",
    "Estimator",
    "MaximumLikelihood",
    "UserFunction",
    "as_estimator",
    "batched",
    "mle",
    "read_estimator",
]


def read_estimator(spec: object) -> Estimator:
    """The estimator that a user means by `spec`."""
    if isinstance(spec, UserFunction):
        return type(spec)(spec.function)  # A copy, so that no state outlives a call.
    if isinstance(spec, Estimator):
        return spec
    if spec is None or spec is mle or (isinstance(spec, str) and spec == "mle"):
        return MaximumLikelihood()
    if isinstance(spec, Distribution) or (isinstance(spec, str) and spec in FAMILIES):
        return mle(model=spec)
    if not callable(spec):
        raise InputError(
            f'An estimator is "mle", a model or a function of the sample, not {spec!r}.'
            + (suggest(spec, ["mle", *FAMILIES]) if isinstance(spec, str) else "")
        )
    require_one_argument(spec)
    return UserFunction(spec)


def as_estimator(spec: object, model: Origin) -> Estimator:
    """The estimator that a user means by `spec`, ready to fit `model`."""
    return read_estimator(spec).at(model)
