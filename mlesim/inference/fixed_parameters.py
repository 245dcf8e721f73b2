"""A likelihood in which some parameters are held at values that differ from search to search."""

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.compiler import Derivatives
from mlesim.distributions import Likelihood


class Held(Likelihood):
    """Its row k is the sample `rows[k]` of `whole`, with the rest of theta from `theta[:, k]`."""

    def __init__(self, whole: Likelihood, theta: Floats, rows: Ints, free: list[int]) -> None:
        super().__init__([whole.domains[j] for j in free], len(rows), whole.n)
        self._whole, self._theta, self._rows, self._free = whole, theta, rows, free
        self.nonsmooth, self.analytic, self.weights = whole.nonsmooth, whole.analytic, whole.weights

    def _filled(self, theta: Floats, rows: Ints | None) -> tuple[Floats, Ints]:
        chosen = self.rows(rows)
        full = self._theta[:, chosen]
        full[self._free] = theta
        return full, self._rows[chosen]

    def value(self, theta: Floats, rows: Ints | None = None) -> Floats:
        return self._whole.value(*self._filled(theta, rows))

    def _padded(self, units: Floats) -> Floats:
        size = len(self._theta)
        padded = np.zeros((size,) * (units.ndim - 1) + units.shape[-1:])
        padded[np.ix_(*[self._free] * (units.ndim - 1))] = units
        return padded

    def derivatives(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives:
        if not self._whole.analytic:  # Differences must not disturb a value such as a choice.
            return super().derivatives(theta, units, rows)
        full, chosen = self._filled(theta, rows)
        return self._of_free(self._whole.derivatives(full, self._padded(units), chosen))

    def rounding(self, theta: Floats, units: Floats, rows: Ints) -> Floats:
        full, chosen = self._filled(theta, rows)
        return self._whole.rounding(full, self._padded(units), chosen)

    def terms(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives | None:
        full, chosen = self._filled(theta, rows)
        terms = self._whole.terms(full, self._padded(units), chosen) if self.analytic else None
        return terms and self._of_free(terms)

    def _of_free(self, whole: Derivatives) -> Derivatives:
        value, score, hessian = whole
        return Derivatives(value, score[self._free], hessian[np.ix_(self._free, self._free)])
