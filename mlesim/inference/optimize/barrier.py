"""The way to a maximum on the edge of a joint constraint: a logarithmic barrier that fades."""

from dataclasses import replace

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.compiler import Derivatives, Formula
from mlesim.distributions import Likelihood
from mlesim.distributions.constraints import Region
from mlesim.inference.algebra import diagonal_matrices
from mlesim.inference.objective import Objective
from mlesim.inference.optimize.newton import newton

#: The weight is the log-likelihood that the barrier costs. The first is too small to lead to
#: another peak, and the last is as small as a search's own error.
_WEIGHTS = np.geomspace(0.1, 1e-8, 5)
#: In free units. Newton's method jams well within the first distance of an edge, and the last
#: weight leaves a point within the second of one that binds with a slope of 0.01.
NEAR_EDGE, ON_EDGE = 1e-2, 1e-6


class WithBarrier(Likelihood):
    def __init__(self, whole: Likelihood, barrier: Formula, weight: float) -> None:
        super().__init__(whole.domains, whole.count, whole.n)
        self._whole, self._barrier = whole, barrier.bind({"weight": np.full((1, 1), weight)})
        self.nonsmooth, self.analytic, self.weights = whole.nonsmooth, whole.analytic, whole.weights

    def penalty(self, theta: Floats) -> Floats:
        return self._barrier.value(theta, np.zeros(theta.shape[1], dtype=np.int64))

    def value(self, theta: Floats, rows: Ints | None = None) -> Floats:
        return np.fmax(self._whole.value(theta, rows) + self.penalty(theta), -np.inf)

    def derivatives(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives:
        own = self._barrier.sums(theta, units, np.zeros(theta.shape[1], dtype=np.int64))
        return Derivatives(*map(np.add, self._whole.derivatives(theta, units, rows), own))

    def rounding(self, theta: Floats, units: Floats, rows: Ints) -> Floats:
        return self._whole.rounding(theta, units, rows)

    def terms(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives | None:
        return self._whole.terms(theta, units, rows)

    def is_past_support(self, theta: Floats, rows: Ints) -> Bools:
        return self._whole.is_past_support(theta, rows)


def is_near_edge(objective: Objective, region: Region, theta: Floats, step: float) -> Bools:
    """Whether that step of some free parameter leads out of the region."""
    moves = step * diagonal_matrices(objective.free)
    points = objective.space.moves(theta, np.concatenate([moves, -moves], axis=1))
    inside = region.contains(points.reshape(len(theta), -1)).reshape(points.shape[1:])
    return np.asarray(~inside.all(axis=0))


def along_central_path(
    objective: Objective, barrier: Formula, start: Floats
) -> tuple[Objective, Floats]:
    """The objective with the faintest barrier, and a start beside its maximum."""
    objectives = [
        replace(objective, likelihood=WithBarrier(objective.likelihood, barrier, weight))
        for weight in _WEIGHTS
    ]
    for stage in objectives[:-1]:
        start = newton(stage, start).theta
    return objectives[-1], start
