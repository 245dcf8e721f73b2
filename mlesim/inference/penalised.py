"""Jeffreys's penalty: half the log-determinant of the information."""

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.compiler import Derivatives
from mlesim.distributions import Likelihood
from mlesim.distributions.expectations.base import Expectations
from mlesim.inference.algebra import diagonal_matrices, turned_back
from mlesim.inference.coordinates import Coordinates

#: In free coordinates. The expectations' noise of 1e-8 then leaves 1e-5 in a slope.
_STEP = 1e-3
#: The penalty's slope and Firth's term are equal if they differ by less. Otherwise it is about 0.1.
_SAME_SLOPE = 1e-3
#: The slopes are compared this far from an estimate, which may be a point of symmetry.
_ASIDE = 0.1


class PenalisedLikelihood(Likelihood):
    """For a model in which the penalty's gradient is Firth's term, as under a canonical link."""

    def __init__(self, whole: Likelihood, expectations: Expectations, lengths: Floats) -> None:
        super().__init__(whole.domains, whole.count, whole.n)
        self._whole, self._expectations = whole, expectations
        self._space = Coordinates.of(whole.domains, lengths)
        self.nonsmooth, self.analytic, self.weights = whole.nonsmooth, whole.analytic, whole.weights
        self.region, self.errors = whole.region, whole.errors

    def _penalty(self, theta: Floats, rows: Ints) -> tuple[Floats, Floats]:
        """Its value, and Firth's term in theta itself."""
        units = self._space.take(rows).units(theta)
        expected = self._expectations.at(theta, units, rows)
        return expected.log_determinant / 2, expected.adjustment / units

    def value(self, theta: Floats, rows: Ints | None = None) -> Floats:
        rows = self.rows(rows)
        return np.fmax(self._whole.value(theta, rows) + self._penalty(theta, rows)[0], -np.inf)

    def rounding(self, theta: Floats, units: Floats, rows: Ints) -> Floats:
        return self._whole.rounding(theta, units, rows)

    def derivatives(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives:
        rows, size = self.rows(rows), len(theta)
        directions = units if units.ndim == 3 else diagonal_matrices(units)
        points = theta[:, None] + _STEP * np.pad(directions, [(0, 0), (1, 0), (0, 0)])
        penalty, slopes = self._penalty(points.reshape(size, -1), np.tile(rows, size + 1))
        slopes = slopes.reshape(points.shape)
        along = turned_back(directions.transpose(1, 0, 2)[:, :, None], slopes)
        bends = (along[:, 1:] - along[:, :1]) / _STEP
        value, score, hessian = self._whole.derivatives(theta, units, rows)
        return Derivatives(
            np.fmax(value + penalty[: len(rows)], -np.inf),
            score + along[:, 0],
            hessian + (bends + bends.transpose(1, 0, 2)) / 2,
        )

    def is_firths(self, theta: Floats, rows: Ints) -> bool:
        """Whether the penalty's gradient is Firth's term, near most of these estimates."""
        space = self._space.take(rows)
        direction = np.cos(1 + np.arange(len(theta)))[:, None]  # No two entries are in proportion.
        theta = space.move(theta, _ASIDE * direction)
        step = _STEP * direction * space.units(theta)
        up, down = (self._penalty(theta + side * step, rows)[0] for side in (1, -1))
        gaps = ((up - down) / 2 - sum(self._penalty(theta, rows)[1] * step)) / _STEP
        return bool(np.mean(np.abs(gaps) < _SAME_SLOPE) > 0.5)
