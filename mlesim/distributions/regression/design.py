"""The rows of a regression, and batches of responses to them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.distributions.regression.linear import LinearPredictor
from mlesim.distributions.samples import ColumnSamples, spread_rows

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Design:
    """A table of rows, and each of a model's linear predictors on them."""

    #: The table's columns other than the response.
    frame: pd.DataFrame
    predictors: tuple[LinearPredictor, ...]
    #: Equal for designs that one model made.
    key: Any
    #: How often each row occurs in the data that were fitted, if not once.
    weights: Floats | None = None

    @property
    def rows(self) -> int:
        return len(self.frame)

    def take(self, rows: Ints) -> Design:
        return Design(self.frame.iloc[rows], tuple(p.at(rows) for p in self.predictors), self.key)

    @staticmethod
    def join(parts: Sequence[Design]) -> Design:
        """The rows of all the parts, in the coordinates of the first."""
        import pandas as pd

        def joined(pieces: Sequence[LinearPredictor]) -> LinearPredictor:
            triangle = pieces[0].triangle
            bases = [
                piece.basis
                if np.array_equal(piece.triangle, triangle)
                else np.linalg.solve(triangle.T, piece.triangle.T) @ piece.basis
                for piece in pieces
            ]
            offset = np.hstack([piece.offset for piece in pieces])
            return replace(pieces[0], basis=np.concatenate(bases, axis=2), offset=offset)

        frame = pd.concat([part.frame for part in parts], ignore_index=True)
        predictors = map(joined, zip(*(part.predictors for part in parts), strict=True))
        return Design(frame, tuple(predictors), parts[0].key)

    def positions(self, n: int) -> Ints:
        """The rows of a sample of size n: all in turn as often as fits, then an even spread."""
        chosen = spread_rows(self.rows, n, self.weights)
        total = self.rows if self.weights is None else self.weights.sum()
        for basis in (predictor.basis[0] for predictor in self.predictors):
            for _ in basis if len(basis) <= n < total else ():
                directions, sizes, loadings = np.linalg.svd(basis[:, chosen], full_matrices=False)
                present = sizes > 1e-8 * sizes[0]
                if present.all():
                    break
                # A rare category is missing, and replaces the row with the least leverage.
                spare = (loadings[present] ** 2).sum(axis=0).argmin()
                chosen[spare] = np.abs(directions[:, -1] @ basis).argmax()
        return chosen

    def shares(self, n: int | None) -> Floats:
        """Each row's share of a sample of size n, or in the limit of large n."""
        if n is None and self.weights is not None:
            return self.weights / float(self.weights.sum())
        positions = self.positions(n or self.rows)
        return np.bincount(positions, minlength=self.rows) / len(positions)


@dataclass(frozen=True, eq=False)
class RegressionSamples(ColumnSamples):
    """`columns` has the response alone. The rest of each row is in `design`."""

    design: Design = field(kw_only=True)
    #: The design's rows: (n,) if all the samples share them, and (count, n) if each has its own.
    positions: Ints = field(kw_only=True)
    #: What the user calls the response's columns.
    labels: Mapping[str, str] = field(kw_only=True)

    @property
    def shares_rows(self) -> bool:
        return self.positions.ndim == 1

    def covariate(self, name: Any) -> Any:
        """A column of the design's table: (1, n) if the samples share it, or else (count, n)."""
        return self.design.frame[name].to_numpy()[np.atleast_2d(self.positions)]

    def _named(self) -> dict[str, Floats]:
        return {self.labels[name]: column for name, column in self.columns.items()}

    @cached_property
    def _arrays(self) -> dict[Any, Any]:
        """The table's columns, with their types, in the form that is quickest to index."""
        columns = self.design.frame.items()
        return {k: c.to_numpy() if isinstance(c.dtype, np.dtype) else c.array for k, c in columns}

    def one(self, row: int) -> pd.DataFrame:
        import pandas as pd

        rows = self.positions if self.shares_rows else self.positions[row]
        own = {name: column[row].copy() for name, column in self._named().items()}
        return pd.DataFrame(own | {k: v[rows] for k, v in self._arrays.items()}, copy=False)

    def batch(self) -> dict[Any, Any]:
        columns = self._named() | {name: self.covariate(name) for name in self.design.frame}
        return {k: np.broadcast_to(v, (self.count, self.n)).copy() for k, v in columns.items()}

    def stacked(self) -> pd.DataFrame:
        """The samples as one table, each below the last."""
        import pandas as pd

        rows = np.broadcast_to(self.positions, (self.count, self.n)).ravel()
        own = {name: column.ravel() for name, column in self._named().items()}
        return pd.DataFrame(own | {name: values[rows] for name, values in self._arrays.items()})

    def take(self, rows: Ints | slice) -> Self:
        taken = super().take(rows)
        return taken if self.shares_rows else replace(taken, positions=self.positions[rows])

    def at_rows(self, rows: Ints) -> Self:
        return replace(super().at_rows(rows), positions=self.positions[..., rows])

    def _followed_by(self, others: Sequence[Any]) -> Self:
        joined, parts = super()._followed_by(others), [self, *others]
        if self.shares_rows and all(self._has_rows_of(other) for other in others):
            return joined
        positions = [np.broadcast_to(part.positions, (part.count, part.n)) for part in parts]
        if all(part.design is self.design for part in others):
            return replace(joined, positions=np.concatenate(positions))
        design = Design.join(
            [part.design.take(rows.ravel()) for part, rows in zip(parts, positions, strict=True)]
        )
        return replace(joined, design=design, positions=np.arange(design.rows).reshape(-1, self.n))

    def _has_rows_of(self, other: RegressionSamples) -> bool:
        same = other.design is self.design or other.design.frame.equals(self.design.frame)
        return same and np.array_equal(other.positions, self.positions)
