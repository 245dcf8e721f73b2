"""The rows of a regression, and batches of responses to them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.distributions.samples import ColumnSamples, spread_rows
from mlesim.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

#: The share of a column that the others must leave unexplained. The cube of a year leaves 1e-8.
_INDEPENDENT = 1e-12
_BLOCK = 4096


@dataclass(frozen=True, eq=False)
class Design:
    """The design matrix is `basis.T @ triangle`, in which the rows of `basis` are orthonormal.

    Sums over rows are taken in that basis, so that a covariate such as a year costs no digits.
    """

    #: The table's columns other than the response.
    frame: pd.DataFrame
    basis: Floats
    triangle: Floats
    offset: Floats
    #: Equal for designs that one model made.
    key: Any
    #: How often each row occurs in the data that were fitted, if not once.
    weights: Floats | None = None

    @staticmethod
    def of(
        frame: pd.DataFrame, matrix: Floats, names: Sequence[str], offset: Floats, key: Any
    ) -> Design:
        rows, size = matrix.shape
        if rows < size:
            raise InputError(f"The formula has {size} coefficients for only {rows} rows.")
        step = max(_BLOCK, 4 * size)
        blocks = [np.linalg.qr(matrix[k : k + step], mode="r") for k in range(0, rows, step)]
        triangle = np.linalg.qr(np.vstack(blocks), mode="r") / np.sqrt(rows)
        _require_independent(triangle, names)
        return Design(frame, np.linalg.inv(triangle).T @ matrix.T, triangle, offset, key)

    @property
    def rows(self) -> int:
        return len(self.offset)

    def positions(self, n: int) -> Ints:
        """The rows of a sample of size n: all in turn as often as fits, then an even spread."""
        chosen = spread_rows(self.rows, n, self.weights)
        total = self.rows if self.weights is None else self.weights.sum()
        for _ in self.basis if len(self.basis) <= n < total else ():
            directions, sizes, loadings = np.linalg.svd(self.basis[:, chosen], full_matrices=False)
            present = sizes > 1e-8 * sizes[0]
            if present.all():
                break
            # A rare category is missing, and takes the place of the row with the least leverage.
            spare = (loadings[present] ** 2).sum(axis=0).argmin()
            chosen[spare] = np.abs(directions[:, -1] @ self.basis).argmax()
        return chosen

    def shares(self, n: int | None) -> Floats:
        """Each row's share of a sample of size n, or in the limit of large n."""
        if n is None and self.weights is not None:
            return self.weights / float(self.weights.sum())
        positions = self.positions(n or self.rows)
        return np.bincount(positions, minlength=self.rows) / len(positions)

    def predictor(self, coefficients: Floats) -> Floats:
        predictor: Floats = (self.triangle @ coefficients) @ self.basis + self.offset
        return predictor

    @cached_property
    def lengths(self) -> Floats:
        """A step of each coefficient that moves no predictor by over 1, as the others adjust."""
        inverse = np.linalg.inv(self.triangle)
        size = np.abs(inverse).max(axis=1, keepdims=True)
        largest = np.zeros(len(inverse))
        for k in range(0, self.rows, _BLOCK):
            largest = np.maximum(
                largest, np.abs(inverse / size @ self.basis[:, k : k + _BLOCK]).max(axis=1)
            )
        lengths: Floats = size[:, 0] * ((inverse / size) ** 2).sum(axis=1) / largest
        return lengths


def _require_independent(triangle: Floats, names: Sequence[str]) -> None:
    sizes = np.abs(triangle).max(axis=0)
    dependent = np.flatnonzero(np.abs(np.diag(triangle)) <= _INDEPENDENT * sizes)
    if not len(dependent):
        return
    j = int(dependent[0])
    shares = np.abs(np.linalg.solve(triangle[:j, :j], triangle[:j, j])) * sizes[:j]
    others = [names[k] for k in np.flatnonzero(shares > 1e-7 * sizes[j]).tolist()]
    if not others:
        raise InputError(f"The term {names[j]} is 0 in every row. Take it out of the formula.")
    raise InputError(
        f"The design is collinear: {names[j]} is a combination of {', '.join(others)}, so their "
        "coefficients cannot be told apart. Take one of them out of the formula."
    )


@dataclass(frozen=True, eq=False)
class RegressionSamples(ColumnSamples):
    """`columns` has the response alone. The rest of each row is in `design`."""

    design: Design = field(kw_only=True)
    positions: Ints = field(kw_only=True)
    #: What the user calls the response's columns.
    labels: Mapping[str, str] = field(kw_only=True)

    def _named(self) -> dict[str, Floats]:
        return {self.labels[name]: column for name, column in self.columns.items()}

    @cached_property
    def _covariates(self) -> pd.DataFrame:
        return self.design.frame.iloc[self.positions].reset_index(drop=True)

    def one(self, row: int) -> pd.DataFrame:
        import pandas as pd

        own = pd.DataFrame({k: v[row] for k, v in self._named().items()})
        return pd.concat([own, self._covariates.copy()], axis=1)

    def batch(self) -> dict[Any, Any]:
        columns = self._named() | {name: c.to_numpy() for name, c in self._covariates.items()}
        return {k: np.broadcast_to(v, self.values.shape).copy() for k, v in columns.items()}

    def at_rows(self, rows: Ints) -> Self:
        return replace(super().at_rows(rows), positions=self.positions[rows])
