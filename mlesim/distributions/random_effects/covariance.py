"""The covariance of the random effects: its named parameters, and its Cholesky factor."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, reduce
from itertools import combinations
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.compiler import BoundFormula, Derivatives, Formula
from mlesim.distributions.constraints import Constraint
from mlesim.distributions.domains import Domain, interval, nonnegative
from mlesim.distributions.signatures import named_function

#: A small matrix as rows of entries, each a number, an array or a node of a graph.
Matrix = list[list[Any]]

#: Added to the diagonal of the correlations, so that their factor has finite slopes at a
#: correlation of 1. Its square root, 1e-6, leaves ten digits in a score there.
_RIDGE = 1e-12


def factor_entries(size: int) -> list[tuple[int, int]]:
    """The places of a lower triangle's entries, column by column."""
    return [(a, b) for b in range(size) for a in range(b, size)]


def lower_triangle(entries: Sequence[Any] | Floats, size: int) -> Matrix:
    at = dict(zip(factor_entries(size), entries, strict=True))
    return [[at.get((a, b), 0.0) for b in range(size)] for a in range(size)]


def dot(first: Iterable[Any], second: Iterable[Any]) -> Any:
    return sum(a * b for a, b in zip(first, second, strict=True))


def transposed(matrix: Matrix) -> Matrix:
    return [list(column) for column in zip(*matrix, strict=True)]


def product(first: Matrix, second: Matrix) -> Matrix:
    return [[dot(row, column) for column in transposed(second)] for row in first]


def cholesky(matrix: Matrix, least_pivot: float | None = None) -> Matrix:
    factor: Matrix = [[0.0] * len(matrix) for _ in matrix]
    for a, b in factor_entries(len(matrix)):
        rest = matrix[a][b] - dot(factor[a][:b], factor[b][:b])
        if a == b and least_pivot is not None:
            rest = np.maximum(rest, least_pivot)
        factor[a][b] = np.sqrt(rest) if a == b else rest / factor[b][b]
    return factor


def inverse_of_lower(factor: Matrix) -> Matrix:
    inverse: Matrix = [[0.0] * len(factor) for _ in factor]
    for a, b in factor_entries(len(factor)):
        known = sum(factor[a][c] * inverse[c][b] for c in range(b, a))
        inverse[a][b] = ((a == b) - known) * (1 / factor[a][a])
    return inverse


def _correlations(values: Sequence[Any], size: int, diagonal: float) -> Matrix:
    at = dict(zip(combinations(range(size), 2), values, strict=True))
    return [[at.get((min(a, b), max(a, b)), diagonal) for b in range(size)] for a in range(size)]


@cache
def _factor_formula(size: int) -> BoundFormula:
    """Its observations are the factor's entries, and its parameters the sds and correlations."""
    places = factor_entries(size)
    picks, names = ([f"{role}{j}" for j in range(len(places))] for role in ("pick", "value"))

    def entry(**nodes: Any) -> Any:
        values = [nodes[name] for name in names]
        factor = cholesky(_correlations(values[size:], size, 1 + _RIDGE * (size > 1)))
        return dot([nodes[pick] for pick in picks], [values[a] * factor[a][b] for a, b in places])

    formula = Formula(entry, picks, names, {}, {}, only_traced=True)
    return formula.bind(dict(zip(picks, np.eye(len(places))[:, None], strict=True)))


class EffectsCovariance:
    """Its parameters are a standard deviation for each effect, then a correlation for each pair."""

    def __init__(self, effects: Sequence[str]) -> None:
        self.size = len(effects)
        self._correlations = [f"corr[{a},{b}]" for a, b in combinations(effects, 2)]
        self.params: dict[str, Domain] = {f"sd[{name}]": nonnegative for name in effects}
        self.params |= dict.fromkeys(self._correlations, interval(-1, 1))

    def factor(self, values: Floats, order: int = 0) -> Derivatives:
        """The factor's entries, (B, entries), and their derivatives, at `values`."""
        rows = np.zeros(values.shape[1], dtype=np.int64)
        return _factor_formula(self.size).terms(values, np.ones_like(values), rows, order)

    @property
    def named_order(self) -> list[int]:
        """The factor's entries as the parameters run: the diagonal, then one for each pair."""
        pairs = [(b, a) for a, b in combinations(range(self.size), 2)]
        places = [(a, a) for a in range(self.size)] + pairs
        return [factor_entries(self.size).index(place) for place in places]

    def named_factor(self, values: Floats) -> Floats:
        """The factor's entries in that order, (entries, B)."""
        return self.factor(values).value.T[self.named_order]

    def values(self, covariance: Floats) -> Floats:
        """The parameters, (entries, B), of matrices (B, size, size)."""
        sds = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2)).T
        pairs = combinations(range(self.size), 2)
        ratios = [np.nan_to_num(covariance[:, a, b] / sds[a] / sds[b]) for a, b in pairs]
        return np.vstack([sds, *np.clip(ratios, -1, 1)])

    @property
    def constraints(self) -> tuple[Constraint, ...]:
        """With three effects or more, not all correlations go together."""
        names, size = self._correlations, self.size

        def holds(**values: Any) -> Any:
            matrix, truths = _correlations([values[name] for name in names], size, 1 + _RIDGE), []
            while len(matrix) > 1:  # Gaussian elimination, whose pivots must all be positive.
                top, *rest = matrix
                matrix = [
                    [x - row[0] * y / top[0] for x, y in zip(row[1:], top[1:], strict=True)]
                    for row in rest
                ]
                truths.append(matrix[0][0] > 0)
            return reduce(np.logical_and, truths)

        def fault(values: Mapping[str, Any]) -> str:
            listed = ", ".join(f"{name} = {values[name]:g}" for name in names)
            return f"no random effects can have the correlations {listed} together"

        def repair(values: Mapping[str, Any], lengths: Mapping[str, Any]) -> dict[str, Any]:
            return {name: values[name] / size for name in names}  # Then the diagonal dominates.

        return (Constraint(named_function(holds, names), fault, repair),) if size > 2 else ()
