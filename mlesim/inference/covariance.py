"""The covariance of an estimate, from the observed information."""

from collections.abc import Iterator

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.compiler import differentiate
from mlesim.inference.algebra import diagonal_matrices, inverse, sandwich
from mlesim.inference.objective import Objective
from mlesim.inference.optimize.singularities import is_quadratic, sides_beyond_support

#: Derivatives of single observations are held for at most this many observations at a time.
_MOST_TERMS = 1 << 16
#: Differences sized for this many terms span 0.3 standard errors, and a fall of 0.05.
_LONG_STEPS = 10**7


def in_parts(columns: Ints, n: int) -> Iterator[Ints]:
    """`columns`, in parts whose terms fit in memory."""
    size = max(1, _MOST_TERMS // n)
    return (columns[k : k + size] for k in range(0, len(columns), size))


def inverse_information(objective: Objective, theta: Floats, information: Floats) -> Floats:
    """NaN unless it is positive definite. A held parameter has a variance of 1."""
    result, ill = inverse(information)
    if ill.any():
        axes, _, turned = objective.take(ill).along_axes(theta[:, ill], information[..., ill])
        result[..., ill] = sandwich(axes, inverse(turned)[0])
    return result


def irregular_covariance(objective: Objective, theta: Floats, at_limit: Bools) -> Floats:
    """Of theta / units, at an edge, a kink or an end of the support. NaN for whatever has none.

    A parameter that is held, or on an end of the support, converges faster than the others, and is
    taken as known for them. At a kink the Hessian says nothing, but the squares of the scores still
    estimate the information. In a limit, a kink is an end of the limiting model's support.
    """
    likelihood = objective.likelihood
    information = -objective.derivatives(theta).hessian
    if not likelihood.analytic and at_limit.any():
        information[..., at_limit] = _over_long_steps(objective.take(at_limit), theta[:, at_limit])
    unsure = ~is_quadratic(objective, theta, np.diagonal(information).T)
    known = ~objective.free
    if unsure.any():
        known |= unsure & (at_limit | (sides_beyond_support(objective, theta) != 0))
    kinked, units = unsure & ~known, objective.space.units(theta)
    weights = 1.0 if likelihood.weights is None else likelihood.weights
    for part in in_parts(np.flatnonzero(kinked.any(axis=0)), likelihood.n):
        scores = likelihood.term_scores(theta[:, part], units[:, part], objective.rows[part])
        products = np.nan if scores is None else (scores[:, None] * scores / weights).sum(axis=-1)
        both = kinked[:, None, part] & kinked[:, part]
        information[..., part] = np.where(both, products, information[..., part])
    either = known[:, None] | known
    information = np.where(either, diagonal_matrices(known), information)
    result = inverse_information(objective.holding(known), theta, information)
    return np.where(either, np.nan, result)


def _over_long_steps(objective: Objective, theta: Floats) -> Floats:
    """The information by differences that stay clear of the rounding error far along a ridge."""
    units = objective.space.units(theta)
    found = differentiate(
        lambda points, index: objective.take(index).value(points), theta, units, _LONG_STEPS
    )
    return -found.hessian
