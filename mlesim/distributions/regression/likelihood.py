"""A regression's likelihood: one row's derivatives in its predictors, summed against the design."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import cast

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.compiler import Derivatives
from mlesim.distributions.domains import Domain
from mlesim.distributions.likelihood import Likelihood
from mlesim.distributions.regression.fused import MOST_COORDINATES, FusedSums
from mlesim.distributions.regression.linear import (
    CACHED,
    LinearPredictor,
    block_diagonal,
    spans,
    weighted_sums,
)
from mlesim.distributions.regression.separation import find_separation, saturation

#: A projection leaves less than this share of a squared length where it should leave none.
_ROUNDING = 1e-20


class RegressionLikelihood(Likelihood):
    """Theta has each predictor's coefficients in turn, and then the other parameters of `row`."""

    def __init__(
        self, row: Likelihood, predictors: Sequence[LinearPredictor], domains: Sequence[Domain]
    ) -> None:
        super().__init__(domains, row.count, row.n)
        self.row, self.predictors, self.weights = row, predictors, row.weights
        self.nonsmooth, self.analytic, self.errors = row.nonsmooth, row.analytic, row.errors
        self._triangle = block_diagonal([predictor.triangle for predictor in predictors])
        self._length, self._size = self._triangle.shape
        #: From theta to the bases' coordinates and the other parameters.
        self._chain = block_diagonal([self._triangle, np.eye(len(domains) - self._size)])
        self._lengths = [len(predictor.triangle) for predictor in predictors]
        self._places = spans([predictor.size for predictor in predictors])

    def point(self, theta: Floats, rows: Ints) -> Floats:
        """The row model's theta, whose predictors have a value for each observation."""
        pairs = zip(self.predictors, self._places, strict=True)
        values = [predictor.values(theta[place], rows) for predictor, place in pairs]
        return cast(Floats, [*values, *theta[self._size :]])

    def _parts(self, count: int) -> Iterator[slice]:
        step = max(1, 2 * CACHED // (self.n * (self._length + 4)))
        return (slice(start, start + step) for start in range(0, count, step))

    def value(self, theta: Floats, rows: Ints | None = None) -> Floats:
        rows, values = self.rows(rows), np.empty(theta.shape[1])
        for part in self._parts(len(rows)):
            values[part] = self.row.value(self.point(theta[:, part], rows[part]), rows[part])
        return values

    def rounding(self, theta: Floats, units: Floats, rows: Ints) -> Floats:
        # The predictor's own rounding counts too, and the formula's bound leaves it out.
        errors = super().rounding(theta, units, rows)
        for part in self._parts(len(rows)) if self.analytic else ():
            point = self.point(theta[:, part], rows[part])
            errors[part] += self.row.rounding(point, units, rows[part])
        return errors

    def _directions(self, units: Floats) -> tuple[Floats, Floats]:
        """The row model's units, (L, B), and each direction in them, (B, bases + others, p)."""
        if units.ndim == 3:
            moves = self._chain @ np.ascontiguousarray(units.transpose(2, 0, 1))
            moves = np.ascontiguousarray(moves.transpose(1, 2, 0))
        else:
            moves = self._chain[..., None] * units
        # With the samples on the last axis, each step is a few long operations.
        sizes = np.abs(moves)
        each = [sizes[own].max(axis=0, initial=0) for own in spans(self._lengths)]
        shortest = [np.where(own > 0, own, np.inf).min(axis=0) for own in each]
        local = np.vstack([*shortest, sizes[self._length :].max(axis=1)])
        local = np.where((local > 0) & (local < np.inf), local, 1.0)
        moves /= np.repeat(local, [*self._lengths, *[1] * (len(units) - self._size)], 0)[:, None]
        return local, np.ascontiguousarray(moves.transpose(2, 0, 1))

    def _row_terms(self, point: Floats, local: Floats, rows: Ints) -> Derivatives:
        terms = self.row.terms(point, local, rows)
        assert terms is not None
        return terms

    @cached_property
    def _fused(self) -> FusedSums | None:
        graph, others = self.row.term_graph(), len(self.domains) - self._size
        # A row on a kink must round to the same side of it in every method.
        suits = self._length + others <= MOST_COORDINATES and not self.nonsmooth
        return FusedSums(graph, self.predictors) if graph and suits else None

    def _sums(self, theta: Floats, local: Floats, rows: Ints) -> tuple[Floats, Floats, Floats]:
        """The value, score and Hessian in the bases' coordinates and the other parameters."""
        if self._fused is None:
            return self._by_products(theta, local, rows)
        coefficients = np.ascontiguousarray(theta[: self._size].T)[:, None]
        point = np.vstack([(coefficients @ self._triangle.T)[:, 0].T, theta[self._size :]])
        value, score, hessian = self._fused(point, local, rows)
        # Only the row's own loops follow zeros and infinities with care.
        if not (np.isfinite(hessian).all() and np.isfinite(score).all()):
            finite = np.isfinite(score).all(axis=1) & np.isfinite(hessian).all(axis=(1, 2))
            again = np.flatnonzero(np.isfinite(value) & ~finite)
            mended = self._by_products(theta[:, again], local[:, again], rows[again])
            value[again], score[again], hessian[again] = mended
        return value, score, hessian

    def _by_products(
        self, theta: Floats, local: Floats, rows: Ints
    ) -> tuple[Floats, Floats, Floats]:
        count, size = len(rows), self._length + len(theta) - self._size
        value, score = np.empty(count), np.empty((count, size))
        hessian = np.empty((count, size, size))
        for part in self._parts(count):
            own = rows[part]
            terms = self._row_terms(self.point(theta[:, part], own), local[:, part], own)
            value[part] = terms.value.sum(axis=1)
            bases = [predictor.basis_for(own) for predictor in self.predictors]
            score[part], hessian[part] = weighted_sums(bases, terms.score, terms.hessian)
        return value, score, hessian

    def derivatives(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives:
        rows = self.rows(rows)
        local, moves = self._directions(units)
        value, score, hessian = self._sums(theta, local, rows)
        hessian = moves.transpose(0, 2, 1) @ hessian @ moves - self._filling(moves, rows)
        hessian = hessian.transpose(1, 2, 0)
        return Derivatives(
            value,
            np.ascontiguousarray((score[:, None] @ moves)[:, 0].T),
            np.ascontiguousarray((hessian + hessian.transpose(1, 0, 2)) / 2),
        )

    def value_and_score(
        self, theta: Floats, units: Floats, rows: Ints | None = None
    ) -> tuple[Floats, Floats]:
        if self._fused is not None or units.ndim == 3:
            return super().value_and_score(theta, units, rows)
        rows, count = self.rows(rows), len(self.predictors)
        local = np.vstack([np.ones((count, len(rows))), units[self._size :]])
        value = np.empty(len(rows))
        sums = np.empty((len(rows), self._length + len(theta) - self._size))
        for part in self._parts(len(rows)):
            own = rows[part]
            terms, scores, _ = self._row_terms(self.point(theta[:, part], own), local[:, part], own)
            value[part] = terms.sum(axis=1)
            for one, place, score in zip(
                self.predictors, spans(self._lengths), scores, strict=False
            ):
                sums[part, place] = (one.basis_for(own) @ score[..., None])[..., 0]
            sums[part, self._length :] = scores[count:].sum(axis=-1).T
        score = np.ascontiguousarray((sums[:, None] @ self._chain)[:, 0].T)
        score[: self._size] *= units[: self._size]
        return np.fmax(value, -np.inf), score

    def _filling(self, moves: Floats, rows: Ints) -> Floats | float:
        """A curvature of about 1 along the directions that move none of a sample's rows.

        Their score is 0, so a search leaves them alone, and the inverse is still right for all
        that the sample does determine.
        """
        total: Floats | float = 0.0
        for predictor, own in zip(self.predictors, spans(self._lengths), strict=True):
            if (null := predictor.null_space) is not None:
                unseen = null[rows % len(null)] @ moves[:, own]
                size, whole = ((part**2).sum(axis=(1, 2)) for part in (unseen, moves[:, own]))
                size = np.where(size > _ROUNDING * whole, size, np.inf)
                total = total + unseen.transpose(0, 2, 1) @ unseen / size[:, None, None]
        return total

    def limits(self, theta: Floats, units: Floats, rows: Ints) -> tuple[Floats, Floats]:
        """For searches that ended at `theta`: the sign of the infinity to which separation takes
        each coefficient, or 0, and for separated samples the covariance of the other theta / units.
        """
        size, signs = self._size, np.zeros_like(theta)
        covariance = np.full((len(theta), *theta.shape), np.nan)
        for k in range(len(rows) if size else 0):
            at, scale, row = theta[:, [k]], units[:, k], rows[[k]]
            factors = [predictor.orthonormal(row[0]) for predictor in self.predictors]
            design, triangle = map(block_diagonal, zip(*factors, strict=True))
            state = saturation(self.row, self.point(at, row), len(self.predictors), row)
            found = find_separation(design, state, triangle @ at[:size, 0])
            if found is None:
                continue
            inverse = np.linalg.inv(triangle)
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

    def _loadings(self, moves: Floats, rows: Ints) -> Floats:
        """How each direction moves each row's predictors and other parameters, (L, p, B, n)."""
        first = [
            (moves[:, own].transpose(0, 2, 1) @ predictor.basis_for(rows)).transpose(1, 0, 2)
            for predictor, own in zip(self.predictors, spans(self._lengths), strict=True)
        ]
        rest = moves[:, self._length :].transpose(1, 2, 0)[..., None]
        return np.concatenate([first, np.broadcast_to(rest, (*rest.shape[:3], self.n))])

    def terms(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives:
        rows, (local, moves) = self.rows(rows), self._directions(units)
        value, score, hessian = self._row_terms(self.point(theta, rows), local, rows)
        loadings = self._loadings(moves, rows)
        return Derivatives(
            value,
            (loadings * score[:, None]).sum(axis=0),
            np.einsum("ajbn,acbn,ckbn->jkbn", loadings, hessian, loadings),
        )

    def term_scores(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Floats:
        rows, (local, moves) = self.rows(rows), self._directions(units)
        score = self._row_terms(self.point(theta, rows), local, rows).score
        scores: Floats = (self._loadings(moves, rows) * score[:, None]).sum(axis=0)
        return scores
