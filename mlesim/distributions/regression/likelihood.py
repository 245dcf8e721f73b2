"""A regression's likelihood: one row's derivatives in its predictor, summed against the design.

Every product is taken one sample at a time, in blocks that depend only on the design, so that a
sample's result does not depend on its batch.
"""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.compiler import Derivatives
from mlesim.distributions.domains import Domain
from mlesim.distributions.likelihood import Likelihood
from mlesim.distributions.regression.separation import find_separation

#: The most values in a temporary array, so that it stays in the processor's cache.
_CACHED = 1 << 16


def weighted_sums(basis: Floats, score: Floats, hessian: Floats) -> tuple[Floats, Floats]:
    """From (k, B, n) and (k, k, B, n) in (predictor, others), to (B, m) and (B, m, m)."""
    size, (local, count, n) = len(basis), score.shape
    products = np.zeros((count, size + local, size))
    step = max(_CACHED // (size + local), 4 * size)
    for start in range(0, n, step):
        part = slice(start, start + step)
        left = np.empty((count, size + local, len(basis[0, part])))
        np.multiply(hessian[0, 0, :, None, part], basis[:, part], out=left[:, :size])
        left[:, size:-1] = hessian[0, 1:, :, part].transpose(1, 0, 2)
        left[:, -1] = score[0, :, part]
        products += left @ basis[:, part].T
    matrix = np.empty((count, size + local - 1, size + local - 1))
    matrix[:, :, :size] = products[:, :-1]
    matrix[:, :size, size:] = products[:, size:-1].transpose(0, 2, 1)
    matrix[:, size:, size:] = hessian[1:, 1:].sum(axis=-1).transpose(2, 0, 1)
    return np.hstack([products[:, -1], score[1:].sum(axis=-1).T]), matrix


class RegressionLikelihood(Likelihood):
    """The predictor is `(triangle @ coefficients) @ basis + offset`. Coefficients come first."""

    def __init__(
        self,
        row: Likelihood,
        basis: Floats,
        triangle: Floats,
        offset: Floats,
        domains: Sequence[Domain],
    ) -> None:
        super().__init__(domains, row.count, row.n)
        self._row, self._basis, self._triangle, self._offset = row, basis, triangle, offset
        self._size = triangle.shape[1]
        self.nonsmooth, self.analytic, self.errors = row.nonsmooth, row.analytic, row.errors

    def _point(self, theta: Floats) -> Floats:
        """The row model's theta, whose first entry has a value for each observation."""
        coefficients = np.ascontiguousarray(theta[: self._size].T)[:, None]
        predictor = ((coefficients @ self._triangle.T) @ self._basis)[:, 0]
        predictor += self._offset
        return cast(Floats, [predictor, *theta[self._size :]])

    def _parts(self, count: int) -> Iterator[slice]:
        step = max(1, 2 * _CACHED // (self.n * (len(self._basis) + 4)))
        return (slice(start, start + step) for start in range(0, count, step))

    def value(self, theta: Floats, rows: Ints | None = None) -> Floats:
        rows, values = self.rows(rows), np.empty(theta.shape[1])
        for part in self._parts(len(rows)):
            values[part] = self._row.value(self._point(theta[:, part]), rows[part])
        return values

    def rounding(self, theta: Floats, units: Floats, rows: Ints) -> Floats:
        # The predictor's own rounding counts too, and the formula's bound leaves it out.
        errors = super().rounding(theta, units, rows)
        for part in self._parts(len(rows)) if self.analytic else ():
            errors[part] += self._row.rounding(self._point(theta[:, part]), units, rows[part])
        return errors

    def _directions(self, units: Floats) -> tuple[Floats, Floats]:
        """The row model's units, (k, B), and each direction in them, (B, basis + others, p)."""
        size, length = self._size, len(self._basis)
        moves = units if units.ndim == 3 else np.eye(len(units))[..., None] * units
        moves = np.ascontiguousarray(moves.transpose(2, 0, 1))
        moves = np.concatenate([self._triangle @ moves[:, :size], moves[:, size:]], axis=1)
        sizes = np.abs(moves[:, :length]).max(axis=1)
        shortest = np.where(sizes > 0, sizes, np.inf).min(axis=1, keepdims=True)
        local = np.hstack([shortest, np.abs(moves[:, length:]).max(axis=2)])
        local = np.where((local > 0) & (local < np.inf), local, 1.0)
        moves /= np.repeat(local, [length, *[1] * (local.shape[1] - 1)], axis=1)[..., None]
        return local.T, moves

    def _row_terms(self, theta: Floats, local: Floats, rows: Ints) -> Derivatives:
        terms = self._row.terms(self._point(theta), local, rows)
        assert terms is not None
        return terms

    def derivatives(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives:
        rows = self.rows(rows)
        local, moves = self._directions(units)
        count, size, _ = moves.shape
        value, score, hessian = (
            np.empty(count),
            np.empty((count, size)),
            np.empty((count, size, size)),
        )
        for part in self._parts(count):
            terms = self._row_terms(theta[:, part], local[:, part], rows[part])
            value[part] = terms.value.sum(axis=1)
            score[part], hessian[part] = weighted_sums(self._basis, terms.score, terms.hessian)
        hessian = (moves.transpose(0, 2, 1) @ hessian @ moves).transpose(1, 2, 0)
        return Derivatives(
            value,
            np.ascontiguousarray((score[:, None] @ moves)[:, 0].T),
            np.ascontiguousarray((hessian + hessian.transpose(1, 0, 2)) / 2),
        )

    def limits(self, theta: Floats, units: Floats, rows: Ints) -> tuple[Floats, Floats]:
        """For searches that ended at `theta`: the sign of the infinity to which separation takes
        each coefficient, or 0, and for separated samples the covariance of the other theta / units.
        """
        size, signs = self._size, np.zeros_like(theta)
        covariance = np.full((len(theta), *theta.shape), np.nan)
        rotation, triangle = np.linalg.qr(self._triangle)
        design, inverse = self._basis.T @ rotation, np.linalg.inv(triangle)
        for k in range(len(rows) if size else 0):
            at, scale, row = theta[:, [k]], units[:, k], rows[[k]]
            low, here, high = (self._row_values(at, shift, row) for shift in (-1e300, 0, 1e300))
            falls, rises = np.abs(low) < 1e-9, np.abs(high) < 1e-9
            found = find_separation(
                design,
                1.0 * rises - falls,
                (rises | falls) & (here > -1e-3),
                triangle @ at[:size, 0],
            )
            if found is None:
                continue
            loose = np.abs(inverse @ found.free).max(axis=1) > 1e-7 * np.abs(inverse).max(axis=1)
            signs[:size, k] = np.where(loose, np.where(inverse @ found.direction < 0, -1, 1), 0)
            # What is left is an ordinary fit to the other rows, along the directions they fix.
            axes, rank = np.diag(scale), found.determined.shape[1]
            axes[:size, :size] = 0
            axes[:size, :rank] = inverse @ found.determined * np.abs(triangle * scale[:size]).max()
            live = np.flatnonzero(axes.any(axis=0))
            information = -self.derivatives(at, axes[..., None], row).hessian[..., 0][
                np.ix_(live, live)
            ]
            if rank and np.isfinite(information).all() and np.linalg.eigvalsh(information)[0] > 0:
                slopes = axes[:, live] / scale[:, None]
                covariance[..., k] = slopes @ np.linalg.solve(information, slopes.T)
        lost = signs != 0
        return signs, np.where(lost | lost[:, None], np.nan, covariance)

    def _row_values(self, theta: Floats, shift: float, row: Ints) -> Floats:
        point = self._point(theta)
        point[0] += shift
        terms = self._row.terms(point, np.ones((len(point), 1)), row)
        assert terms is not None
        values: Floats = terms.value[0]
        return values

    def _loadings(self, moves: Floats) -> Floats:
        """How each direction moves each row's predictor and other parameters, (k, p, B, n)."""
        length = len(self._basis)
        first = (moves[:, :length].transpose(0, 2, 1) @ self._basis).transpose(1, 0, 2)
        rest = moves[:, length:].transpose(1, 2, 0)[..., None]
        return np.concatenate([first[None], np.broadcast_to(rest, (*rest.shape[:3], self.n))])

    def terms(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives:
        local, moves = self._directions(units)
        value, score, hessian = self._row_terms(theta, local, self.rows(rows))
        loadings = self._loadings(moves)
        return Derivatives(
            value,
            (loadings * score[:, None]).sum(axis=0),
            np.einsum("ajbn,acbn,ckbn->jkbn", loadings, hessian, loadings),
        )

    def term_scores(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Floats:
        local, moves = self._directions(units)
        score = self._row_terms(theta, local, self.rows(rows)).score
        scores: Floats = (self._loadings(moves) * score[:, None]).sum(axis=0)
        return scores
