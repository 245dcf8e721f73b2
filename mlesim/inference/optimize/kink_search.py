"""A quick way to a maximum on a kink in one parameter: bisect the slope of its profile."""

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.inference.algebra import diagonal_matrices, newton_step
from mlesim.inference.objective import Objective
from mlesim.inference.optimize.singularities import is_quadratic

#: Enough to halve a standard error down to the last digits, with a few steps to find the way.
_STEPS = 40
#: After this many steps one way, the maximum was not in the bracket, and the step grows again.
_SAME_WAY = 5


def bisect_kink(objective: Objective, theta: Floats) -> tuple[Floats, Ints]:
    """New points for those searches in which only one parameter is not smooth, and which they are.

    Each step takes one pass for the derivatives, where a direct search would take about eighty.
    """
    curvature = -np.diagonal(objective.derivatives(theta).hessian).T
    kinked = ~is_quadratic(objective, theta, curvature)
    which = np.flatnonzero(kinked.sum(axis=0) == 1)
    objective, theta, kinked = objective.take(which), theta[:, which], kinked[:, which]
    step = np.full(len(which), objective.likelihood.total**-0.5)
    way, repeats = np.zeros((2, len(which)))
    for _ in range(_STEPS if len(which) else 0):
        _, score, hessian = objective.derivatives(theta)
        smooth = np.where(kinked | kinked[:, None], diagonal_matrices(kinked), -hessian)
        others = newton_step(np.where(kinked, 0, score), smooth, np.ones(len(which))).step
        slopes = score + sum(hessian[:, k] * others[k] for k in range(len(theta)))
        uphill = np.sign(np.where(kinked, slopes, 0).sum(axis=0))
        repeats, way = np.where(uphill == way, repeats + 1, 0), uphill
        step *= np.where(repeats >= _SAME_WAY, 4, 1 / 2)
        theta = objective.space.move(theta, np.where(kinked, uphill * step, others))
    return theta, which
