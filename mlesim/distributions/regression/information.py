"""The distribution of a regression's score, without a quadrature for each row.

One row's moments are smooth functions of its predictor, so they are interpolated between a few.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.polynomial import chebyshev

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions.information.scores import IntegratedScores, ScoreDistribution
from mlesim.distributions.quadrature.rule import shared_between
from mlesim.distributions.regression.likelihood import weighted_sums

#: Up to this many distinct rows, each has a quadrature of its own.
_EACH = 64
_CONSTANT_NODES = 16
_MOST_DEGREE = 256
#: The rows over which third and fourth moments are averaged.
_HIGHER_ROWS = 8192


class NoQuadrature(Exception):
    """The rows' scores cannot be integrated, and must be simulated."""


@dataclass(frozen=True)
class _Piece:
    """Moments as a Chebyshev series in the predictor, for rows that share their constants."""

    rows: Ints
    shares: Floats
    #: Each row's predictor, mapped to [-1, 1].
    t: Floats
    series: Floats


class RowMoments:
    """For each row, in `units`: the mean, information, curvature, and third and fourth moments.

    `scores_at(predictor, constants)` integrates one row.
    """

    def __init__(
        self,
        scores_at: Callable[[float, Mapping[str, float]], ScoreDistribution | None],
        predictor: Floats,
        known: Mapping[str, Floats],
    ) -> None:
        self._scores_at, self._integrated = scores_at, list[IntegratedScores]()
        self.rows = len(predictor)
        distinct, group = np.unique([predictor, *known.values()], axis=1, return_inverse=True)
        self._pieces = []
        if distinct.shape[1] <= _EACH:
            for k, (eta, *values) in enumerate(distinct.T):
                rows, moments = (
                    np.flatnonzero(group == k),
                    self._at(eta, dict(zip(known, values, strict=True))),
                )
                self._pieces.append(
                    _Piece(rows, np.ones(len(rows)), np.zeros(len(rows)), moments[None])
                )
        elif len(known) > 1:
            raise NoQuadrature
        else:
            nodes, below, upper = shared_between(
                next(iter(known.values()), 0 * predictor), _CONSTANT_NODES
            )
            for k, node in enumerate(nodes):
                shares = np.where(below == k, 1 - upper, upper * (below == k - 1))
                rows = np.flatnonzero(shares)
                self._pieces.append(
                    self._piece(rows, shares[rows], predictor[rows], dict.fromkeys(known, node))
                )

    @property
    def units(self) -> Floats:
        return np.diag(self._integrated[0].basis)

    def _at(self, predictor: float, known: Mapping[str, float]) -> Floats:
        scores = self._scores_at(predictor, known)
        if not isinstance(scores, IntegratedScores):
            raise NoQuadrature
        self._integrated.append(scores)
        ratio = self.units / np.diag(scores.basis)
        square, u = np.outer(ratio, ratio), scores.score * ratio[:, None]
        pairs = (u * u[:, None]).reshape(-1, u.shape[1])
        cross = (scores.hessian * square[..., None]).reshape(pairs.shape)
        seconds = [scores.mean * ratio, scores.information * square, scores.curvature * square]
        higher = [
            (u * scores.weights) @ pairs.T,
            (u * scores.weights) @ cross.T,
            (pairs * scores.weights) @ pairs.T,
        ]
        return np.concatenate([np.ravel(moment) for moment in seconds + higher])

    def _piece(
        self, rows: Ints, shares: Floats, predictor: Floats, known: Mapping[str, float]
    ) -> _Piece:
        middle, half = (predictor.max() + predictor.min()) / 2, np.ptp(predictor) / 2
        if half == 0:
            return _Piece(rows, shares, np.zeros(len(rows)), self._at(middle, known)[None])
        values: dict[float, Floats] = {}
        degree = 4
        while True:  # Doubling the degree keeps all the nodes so far.
            turns = np.arange(degree + 1) / degree
            nodes = np.cos(np.pi * turns)
            for turn, node in zip(turns, nodes, strict=True):
                if turn not in values:
                    values[turn] = self._at(middle + half * node, known)
            table = np.array([values[turn] for turn in turns])
            series = np.linalg.solve(chebyshev.chebvander(nodes, degree), table)
            size = len(self.units)
            diagonal = np.abs(series[:, size : size + size**2 : size + 1])
            if degree == _MOST_DEGREE or (diagonal[-2:] <= 1e-7 * diagonal[0]).all():
                return _Piece(rows, shares, (predictor - middle) / half, series)
            degree *= 2

    def moments(self, rows: Ints, orders: tuple[int, ...]) -> list[Floats]:
        """The leading moments, of these tensor orders, for distinct `rows` on a last axis."""
        size = len(self.units)
        ends = np.cumsum([size**order for order in orders])
        flat, place = np.zeros((ends[-1], len(rows))), np.full(self.rows, -1)
        place[rows] = np.arange(len(rows))
        for piece in self._pieces:
            wanted = np.flatnonzero(place[piece.rows] >= 0)
            for part in np.array_split(wanted, len(wanted) // 4096 + 1):
                values = (
                    chebyshev.chebvander(piece.t[part], len(piece.series) - 1)
                    @ piece.series[:, : ends[-1]]
                )
                flat[:, place[piece.rows[part]]] += values.T * piece.shares[part]
        parts = np.split(flat, ends[:-1])
        return [
            part.reshape(*[size] * order, -1) for part, order in zip(parts, orders, strict=True)
        ]

    def everywhere(self, quality: str) -> Bools:
        """Whether each local parameter has the quality in every row that brings any information."""
        sizes = np.array([np.diag(w.information) / np.diag(w.basis) ** 2 for w in self._integrated])
        has = np.array([getattr(scores, quality) for scores in self._integrated])
        return cast(Bools, np.all(has | (sizes < 1e-8 * sizes.max(axis=0)), axis=0))


class RegressionScores(ScoreDistribution):
    """The predictor of row i is `(triangle @ coefficients) @ basis[:, i]`, plus an offset."""

    exact = True

    def __init__(self, local: RowMoments, basis: Floats, triangle: Floats, shares: Floats) -> None:
        rotation, triangle = np.linalg.qr(triangle)
        rows = np.flatnonzero(shares)
        self._local, self._rows, self._shares = local, rows, shares[rows]
        mean, information, curvature = (m * self._shares for m in local.moments(rows, (1, 2, 2)))
        variance = np.diag(information.sum(axis=-1))
        self._scale = np.where(variance > 0, variance, 1.0) ** -0.5
        self._design = rotation.T @ basis[:, rows]
        size = len(triangle)
        copies = [size, *[1] * (len(variance) - 1)]
        scale = np.repeat(self._scale, copies)
        sums = [
            weighted_sums(self._design, mean[:, None], m[:, :, None])
            for m in (information, curvature)
        ]
        self.mean = sums[0][0][0] * scale
        self.information, self.curvature = (m[0] * np.outer(scale, scale) for _, m in sums)
        self.basis = np.eye(len(scale))
        self.basis[:size, :size] = np.linalg.inv(triangle)
        self.basis *= scale * np.repeat(local.units, copies)
        self.regular, self.finite, self.has_third_moment = (
            np.repeat(local.everywhere(quality), copies)
            for quality in ("regular", "finite", "has_third_moment")
        )

    def _higher(self) -> tuple[Floats, Floats, list[Floats]]:
        """For some rows: d (local parameters) / d phi, (k, p, rows), shares, weighted moments."""
        count = len(self._rows)
        chosen = np.sort(np.random.default_rng(0).permutation(count)[:_HIGHER_ROWS])
        shares = self._shares[chosen] / self._shares[chosen].sum()
        size, local = len(self._design), len(self._scale)
        slopes = np.zeros((local, len(self.basis), len(chosen)))
        slopes[0, :size] = self._design[:, chosen]
        slopes[1:, size:] = np.eye(local - 1)[..., None]
        moments = self._local.moments(self._rows[chosen], (1, 2, 2, 3, 3, 4))
        return slopes * self._scale[:, None, None], shares, [moment * shares for moment in moments]

    def shape(self, loadings: Floats) -> tuple[Floats, Floats]:
        slopes, shares, (_, second, _, third, _, fourth) = self._higher()
        c = loadings @ slopes
        variance = np.einsum("ajn,bjn,abn->j", c, c, second)
        skewness = np.einsum("ajn,bjn,cjn,abcn->j", c, c, c, third) / variance**1.5
        # Cumulants add over rows, so each row's own variance is taken out, not the average.
        own = np.einsum("ajn,bjn,abn->jn", c, c, second) ** 2 / shares
        excess = np.einsum("ajn,bjn,cjn,djn,abcdn->j", c, c, c, c, fourth) - 3 * own.sum(axis=1)
        return skewness, excess / variance**2

    def bias_term(self, inverse: Floats) -> Floats:
        slopes, _, (*_, third, cross, _) = self._higher()
        spread = np.einsum("ajn,bjn->abn", inverse @ slopes, slopes)
        term: Floats = np.einsum("ajn,an->j", slopes, ((third + cross) * spread).sum(axis=(1, 2)))
        return term
