"""The moments of each row's score, without a quadrature for each row.

They are smooth functions of the row's predictors and constants, so they are interpolated between a
few rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement
from math import comb
from typing import Any, cast

import numpy as np
from numpy.polynomial import chebyshev

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions.information.scores import IntegratedScores, ScoreDistribution
from mlesim.distributions.quadrature.rule import shared_between

#: Up to this many distinct rows, each has a quadrature of its own.
_EACH = 64
_CONSTANT_NODES = 16
_MOST_DEGREE = 256
#: Rows at once, which keeps the polynomials' values in the processor's cache.
_BLOCK = 2048
#: In several variables, nodes are chosen from this many rows, half of them the outermost.
_CANDIDATES = 1024
#: The most nodes there. Each costs a quadrature of a few milliseconds.
_MOST_NODES = 400
#: The mean change in a row's information, relative to the mean information, at which a higher
#: degree is not worth its cost, and that above which a simulation would be better.
_SETTLED, _USABLE = 1e-4, 1e-2
#: A polynomial that differs by less than this from a combination of others adds nothing.
_DEPENDENT = 1e-9


class NoQuadrature(Exception):
    """The rows' scores cannot be integrated, and must be simulated."""


@dataclass(frozen=True)
class _Piece:
    """Moments as a series of polynomials, and the share of some rows' moments that it gives."""

    rows: Ints
    shares: Floats
    #: Each row's variables, mapped to [-1, 1], on a last axis.
    t: Floats
    #: From such rows to the polynomials' values, (rows, terms).
    polynomials: Callable[[Floats], Any]
    series: Floats

    @staticmethod
    def in_one_variable(rows: Ints, shares: Floats, t: Floats, series: Floats) -> "_Piece":
        return _Piece(rows, shares, t, partial(chebyshev.chebvander, deg=len(series) - 1), series)


class RowMoments:
    """For each row, in `units`: the mean, information, curvature, and third and fourth moments.

    `scores_at(predictors, constants)` integrates one row, and `predictors` is (K, rows).
    """

    def __init__(
        self,
        scores_at: Callable[[Floats, Mapping[str, float]], ScoreDistribution | None],
        predictors: Floats,
        known: Mapping[str, Floats],
    ) -> None:
        self._scores_at, self._integrated = scores_at, list[IntegratedScores]()
        self._names, self.rows = list(known), predictors.shape[1]
        table = np.vstack([predictors, *known.values()])
        if (group := _few_groups(table)) is not None:
            members = [np.flatnonzero(group == k) for k in range(group.max() + 1)]
            self._pieces = [self._piece(rows, np.ones(len(rows)), table) for rows in members]
        elif len(predictors) > 1 or len(known) > 1:
            self._pieces = [self._in_several_variables(table)]
        elif not known:
            self._pieces = [self._piece(np.arange(self.rows), np.ones(self.rows), table)]
        else:
            nodes, below, upper = shared_between(table[1], _CONSTANT_NODES)
            self._pieces = []
            for k, node in enumerate(nodes):
                shares = np.where(below == k, 1 - upper, upper * (below == k - 1))
                rows, table[1] = np.flatnonzero(shares), node
                self._pieces.append(self._piece(rows, shares[rows], table))

    @property
    def units(self) -> Floats:
        return np.diag(self._integrated[0].basis)

    @property
    def _variances(self) -> slice:
        """Where the information's diagonal stands among the moments."""
        size = len(self.units)
        return slice(size, size + size**2, size + 1)

    def _at(self, row: Floats) -> Floats:
        """The moments, for a row's predictors and then its constants."""
        count = len(row) - len(self._names)
        known = dict(zip(self._names, row[count:].tolist(), strict=True))
        scores = self._scores_at(row[:count], known)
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

    def _piece(self, rows: Ints, shares: Floats, table: Floats) -> _Piece:
        """A Chebyshev series in the main predictor, for rows that are alike in all else."""
        predictor, rest = table[0, rows], table[1:, rows[0]]
        middle, half = (predictor.max() + predictor.min()) / 2, np.ptp(predictor) / 2
        if half == 0:
            constant = self._at(np.r_[middle, rest])[None]
            return _Piece.in_one_variable(rows, shares, np.zeros(len(rows)), constant)
        values: dict[float, Floats] = {}
        degree = 4
        while True:  # Doubling the degree keeps all the nodes so far.
            turns = np.arange(degree + 1) / degree
            nodes = np.cos(np.pi * turns)
            for turn, node in zip(turns, nodes, strict=True):
                if turn not in values:
                    values[turn] = self._at(np.r_[middle + half * node, rest])
            found = np.array([values[turn] for turn in turns])
            series = np.linalg.solve(chebyshev.chebvander(nodes, degree), found)
            diagonal = np.abs(series[:, self._variances])
            if degree == _MOST_DEGREE or (diagonal[-2:] <= 1e-7 * diagonal[0]).all():
                return _Piece.in_one_variable(rows, shares, (predictor - middle) / half, series)
            degree *= 2

    def _in_several_variables(self, table: Floats) -> _Piece:
        """A polynomial through some of the rows themselves, of rising total degree.

        Other nodes might be impossible, as an entry after the end of a study is. Each node is the
        candidate on which the next polynomial differs most from its interpolant (a Leja sequence).
        """
        t = _standardised(table[np.ptp(table, axis=1) > 0])
        candidates = _candidates(t)
        typical = t[:, :: max(self.rows // _CANDIDATES, 1)]
        nodes, values, terms = list[int](), list[Floats](), list[Ints]()
        # Each row is a polynomial on the candidates that is 0 at all earlier nodes.
        newton, last, change = np.empty((0, len(candidates))), None, np.inf
        for degree in range(_MOST_DEGREE):
            if len(nodes) + comb(degree + len(t) - 1, degree) > _MOST_NODES:
                break
            for variables in combinations_with_replacement(range(len(t)), degree):
                term = np.bincount(np.array(variables, dtype=int), minlength=len(t))
                rest = _products(term[None], t[:, candidates])[:, 0]
                for node, earlier in zip(nodes, newton, strict=True):
                    rest -= rest[node] * earlier
                if abs(rest[node := int(np.abs(rest).argmax())]) > _DEPENDENT:
                    newton = np.vstack([newton, rest / rest[node]])
                    nodes, terms = [*nodes, node], [*terms, term]
                    values.append(self._at(table[:, candidates[node]]))
            polynomials = partial(_products, np.array(terms))
            series: Any = np.linalg.solve(polynomials(t[:, candidates[nodes]]), values)
            variances = polynomials(typical) @ series[:, self._variances]
            if last is not None:
                size = np.abs(variances).mean(axis=0)
                gaps = np.abs(variances - last).mean(axis=0) / np.where(size > 0, size, 1)
                # A symmetric function gains nothing from every other degree.
                change, before = gaps.max(), change
                if max(change, before) < _SETTLED:
                    break
            last = variances
        if not change < _USABLE:
            raise NoQuadrature
        return _Piece(np.arange(self.rows), np.ones(self.rows), t, polynomials, series)

    def moments(self, rows: Ints, orders: tuple[int, ...]) -> list[Floats]:
        """The leading moments, of these tensor orders, for distinct `rows` on a last axis."""
        size = len(self.units)
        ends = np.cumsum([size**order for order in orders])
        flat, place = np.zeros((len(rows), ends[-1])), np.full(self.rows, -1)
        place[rows] = np.arange(len(rows))
        for piece in self._pieces:
            wanted = np.flatnonzero(place[piece.rows] >= 0)
            for part in np.array_split(wanted, len(wanted) // _BLOCK + 1):
                values = piece.polynomials(piece.t[..., part]) @ piece.series[:, : ends[-1]]
                flat[place[piece.rows[part]]] += values * piece.shares[part, None]
        parts = np.split(flat.T, ends[:-1])
        return [
            part.reshape(*[size] * order, -1) for part, order in zip(parts, orders, strict=True)
        ]

    def everywhere(self, quality: str) -> Bools:
        """Whether each local parameter has the quality in every row that brings any information."""
        sizes = np.array([np.diag(w.information) / np.diag(w.basis) ** 2 for w in self._integrated])
        has = np.array([getattr(scores, quality) for scores in self._integrated])
        return cast(Bools, np.all(has | (sizes < 1e-8 * sizes.max(axis=0)), axis=0))


def _few_groups(table: Floats) -> Ints | None:
    """A number for each column, which equal ones share; None if there are too many kinds."""
    group = np.zeros(table.shape[1], dtype=np.int64)
    for values in table:
        if len(np.unique(values[:_BLOCK])) > _EACH:
            return None
        kinds, kind = np.unique(values, return_inverse=True)
        group = np.unique(group * len(kinds) + kind, return_inverse=True)[1]
    return group if group.max() < _EACH else None


def _standardised(table: Floats) -> Floats:
    """Each variable on [-1, 1], with long tails drawn in so that a low degree serves."""
    if not np.isfinite(table).all():
        raise NoQuadrature
    low, middle, high = np.quantile(table, [0.05, 0.5, 0.95], axis=1, keepdims=True)
    t = np.arcsinh((table - middle) / np.where(high > low, high - low, 1))
    return cast(Floats, 2 * (t - t.min(axis=1, keepdims=True)) / np.ptp(t, axis=1)[:, None] - 1)


def _candidates(t: Floats) -> Ints:
    """Rows from all over, and the outermost, since a polynomial is poor beyond its nodes."""
    centred = t - t.mean(axis=1, keepdims=True)
    distance = (np.linalg.pinv(centred @ centred.T) @ centred * centred).sum(axis=0)
    order, half = np.argsort(-distance), _CANDIDATES // 2
    # Ranks that grow geometrically reach every distance from the centre.
    ranks = np.r_[np.geomspace(1, len(order), half) - 1, np.linspace(0, len(order) - 1, half)]
    chosen = order if len(order) <= _CANDIDATES else order[np.unique(ranks.astype(int))]
    return np.union1d(chosen, np.r_[t.argmin(axis=1), t.argmax(axis=1)])


def _products(degrees: Ints, t: Floats) -> Floats:
    """Products of Chebyshev polynomials, (rows, terms), with `degrees` (terms, variables)."""
    values = np.ones((len(degrees), t.shape[1]))
    for own, variable in zip(degrees.T, t, strict=True):
        values *= chebyshev.chebvander(variable, own.max()).T[own]
    return values.T
