"""A formula over rows that each stand for several observations."""

from collections.abc import Mapping

from mlesim.arrays import Floats, Ints
from mlesim.compiler import BoundFormula, Derivatives, Formula
from mlesim.compiler.interface import Point

#: The column of frequency weights, under a name that no parameter can have.
WEIGHT = "(weight)"


class WeightedFormula(BoundFormula):
    """`plain` is one observation's term, and `weighted` is that times the column `WEIGHT`.

    Finite differences choose their steps for terms of ordinary size, so the weights are divided by
    their mean inside the formula.
    """

    def __init__(
        self, plain: Formula, weighted: Formula, columns: Mapping[str, Floats], weights: Floats
    ) -> None:
        self._weights, self._mean = weights, float(weights.mean())
        self._plain = plain.bind(columns)
        self._summed = summed = weighted.bind({**columns, WEIGHT: weights[None] / self._mean})
        self.count, self.n, self.errors = summed.count, summed.n, summed.errors
        self.nonsmooth, self.analytic = summed.nonsmooth, summed.analytic

    def value(self, theta: Point, rows: Ints) -> Floats:
        return self._summed.value(theta, rows) * self._mean

    def rounding(self, theta: Point, rows: Ints) -> Floats | None:
        bound = self._summed.rounding(theta, rows)
        return None if bound is None else bound * self._mean

    def sums(self, theta: Point, units: Floats, rows: Ints, order: int = 2) -> Derivatives:
        sums = self._summed.sums(theta, units, rows, order)
        return Derivatives(*(part * self._mean for part in sums))

    def terms(self, theta: Point, units: Floats, rows: Ints, order: int = 2) -> Derivatives:
        terms = self._plain.terms(theta, units, rows, order)
        return Derivatives(*(part * self._weights for part in terms))
