"""Expectations for independent rows: each row's moments, summed by the chain rule."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, combinations_with_replacement, pairwise
from typing import TYPE_CHECKING, Protocol

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions.expectations.base import Expectations, Expected, inverse_root
from mlesim.distributions.expectations.outcomes import Coarsening
from mlesim.distributions.expectations.row_moments import (
    Canonical,
    Enumerated,
    Integrated,
    RowMoments,
    of_samples,
    terms_at,
)
from mlesim.distributions.likelihood import Likelihood
from mlesim.distributions.samples import ColumnSamples

if TYPE_CHECKING:
    from mlesim.distributions.model import Model
    from mlesim.distributions.rows import RowDistribution

#: Up to this many outcomes, trying each is cheaper than finding those that matter.
_FEW_OUTCOMES = 16
#: In standard deviations of the score: how far its mean may be from 0, and its variance from
#: -E[H]. Finite differences and integrals across a jump err by a hundredth of these.
_MEAN_ERROR, _CURVATURE_ERROR = 1e-3, 1e-2
#: In standard errors, ten times the noise from the integrals, or from finite differences.
_PRECISION, _DIFFERENCED_PRECISION = 1e-6, 1e-4


class Predictor(Protocol):
    """A parameter of the row that is `(triangle @ coefficients) @ basis`, plus an offset."""

    @property
    def basis(self) -> Floats: ...

    @property
    def triangle(self) -> Floats: ...

    def values(self, coefficients: Floats, rows: Ints) -> Floats: ...


class RowSums(Expectations):
    """Theta holds each predictor's coefficients, and then the row's other parameters.

    Sums are taken in coordinates phi, in which each design is orthonormal, so that a covariate such
    as a year costs no digits.
    """

    def __init__(
        self,
        row: RowDistribution,
        coarsening: Coarsening | None,
        samples: ColumnSamples,
        predictors: Sequence[Predictor] = (),
    ) -> None:
        family, exact = row.family, row.as_exact(samples)
        assert family is not None
        family = family.prepared()
        known = {name: exact.columns[name] for name in family.row_constants}
        known |= coarsening.columns if coarsening else {}
        guess, self._weights = exact.values, samples.weights
        if not predictors and all(len(column) == 1 for column in known.values()):
            known, guess, self._weights = _distinct_rows(known, guess, samples.weights)
        self._n, self._predictors = guess.shape[1], predictors
        self.precision = _PRECISION if row.path.compiled else _DIFFERENCED_PRECISION
        self._moments = _cheapest_moments(family, coarsening, known, guess)
        self._observed = row.likelihood(replace(samples, weights=None)) if predictors else None
        factors = [np.linalg.qr(predictor.triangle) for predictor in predictors]
        others = len(row.params) - len(predictors)
        self._bases = [q.T @ p.basis for (q, _), p in zip(factors, predictors, strict=True)]
        self._bases += [np.ones((1, 1, self._n))] * others
        sizes = [basis.shape[1] for basis in self._bases]
        self._places = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
        #: d (predictors' coordinates, other parameters) / d theta, and its inverse.
        self._triangle = np.eye(sum(sizes))
        for place, (_, upper) in zip(self._places, factors, strict=False):
            self._triangle[place, place] = upper
        self._inverse = np.linalg.inv(self._triangle)

    def at(self, theta: Floats, units: Floats, rows: Ints) -> Expected:
        return self._in_parts(theta, units, rows)[0]

    def with_score(
        self, likelihood: Likelihood, theta: Floats, units: Floats, rows: Ints
    ) -> tuple[Expected, Floats]:
        if self._observed is None or likelihood.region is not None:
            return super().with_score(likelihood, theta, units, rows)
        return self._in_parts(theta, units, rows)

    def _in_parts(self, theta: Floats, units: Floats, rows: Ints) -> tuple[Expected, Floats]:
        result, score = Expected.unknown(*theta.shape), np.empty(theta.shape)
        step = max(1, self._moments.rows_at_once // self._n)
        for first in range(0, len(rows), step):
            part = slice(first, first + step)
            expected, score[:, part] = self._at(theta[:, part], units[:, part], rows[part])
            result.put(part, expected)
        return result, score

    def _at(self, theta: Floats, units: Floats, rows: Ints) -> tuple[Expected, Floats]:
        """The score is NaN unless there are predictors."""
        pairs = zip(self._predictors, self._places, strict=False)
        point = [predictor.values(theta[own], rows) for predictor, own in pairs]
        point += [theta[own.start] for own in self._places[len(point) :]]
        local, bases = self._local_units(units), [of_samples(basis, rows) for basis in self._bases]
        observed = terms_at(self._observed, point, local, rows) if self._observed else None
        second, third, identities = self._moments.at(point, local, rows, observed)
        second = self._weighted(second)
        root = inverse_root(self._information(bases, second))
        by_sample = np.ascontiguousarray(root.transpose(2, 0, 1))
        scale = np.repeat(local, [basis.shape[1] for basis in bases], axis=0)

        def total(terms: Floats) -> Floats:
            """From each row's slopes in its own parameters, to the sample's in theta / units."""
            pairs = zip(bases, self._weighted(terms), strict=True)
            sums = np.concatenate([basis @ own[..., None] for basis, own in pairs], axis=1)
            along = self._triangle.T @ (sums / scale.T[..., None])
            return np.asarray(along[..., 0].T * units)

        score = np.full(theta.shape, np.nan)
        if observed is not None:
            score = np.where(np.isfinite(observed.value.sum(axis=1)), total(observed.score), np.nan)
        diagonal = np.diagonal(root).T * scale / np.abs(np.diag(self._triangle))[:, None]
        flags = np.ones((2, len(rows)), dtype=bool)
        expected = Expected(
            (self._inverse @ (by_sample * scale.T[..., None])).transpose(1, 2, 0) / units[:, None],
            total(self._adjustments(bases, by_sample, third)),
            -2 * np.asarray(sum(np.log(diagonal))),
            *(flags if identities is None else _regularity(self._weighted(identities), second)),
        )
        return expected, score

    def _weighted(self, values: Floats) -> Floats:
        return values if self._weights is None else values * self._weights

    def _local_units(self, units: Floats) -> Floats:
        """The least that a unit of one of its coefficients moves each of the row's parameters."""
        moves = np.abs(np.diag(self._triangle))[:, None] * units
        local = np.array([moves[own].min(axis=0, initial=np.inf) for own in self._places])
        return np.where(local < np.inf, local, 1.0)

    def _information(self, bases: list[Floats], second: Floats) -> Floats:
        places, size = self._places, len(self._triangle)
        matrix = np.empty((second.shape[2], size, size))
        for a, b in combinations_with_replacement(range(len(bases)), 2):
            block = (bases[b] * second[a, b, :, None]) @ bases[a].transpose(0, 2, 1)
            matrix[:, places[a], places[b]] = block.transpose(0, 2, 1)
            matrix[:, places[b], places[a]] = block
        return np.ascontiguousarray(matrix.transpose(1, 2, 0))

    def _adjustments(self, bases: list[Floats], root: Floats, third: Floats) -> Floats:
        """Each row's part of Firth's term, (k, B, R), from the roots, (B, p, p)."""
        places, covariance = self._places, root @ root.transpose(0, 2, 1)
        local = np.zeros(third.shape[2:])
        for a, b in combinations_with_replacement(range(len(bases)), 2):
            # The covariance of the estimates of these two of each row's parameters.
            products = covariance[:, places[a], places[b]] @ bases[b]
            products *= bases[a]
            local += third[:, a, b] * (products.sum(axis=1) * (0.5 if a == b else 1))
        return local


def _regularity(identities: Floats, second: Floats) -> tuple[Bools, Bools]:
    """Whether Bartlett's first identity holds, and also his second, over each sample's rows."""
    size, (mass, *sums) = len(second), identities.sum(axis=-1)
    variance = np.array([second[j, j].sum(axis=-1) for j in range(size)])
    centred = (np.square(sums[:size]) <= _MEAN_ERROR**2 * variance * mass).all(axis=0)
    gaps = np.abs(sums[size :: size + 1])
    return centred, centred & (gaps <= _CURVATURE_ERROR * variance).all(axis=0)


def _cheapest_moments(
    family: Model, coarsening: Coarsening | None, known: dict[str, Floats], outcomes: Floats
) -> RowMoments:
    support = family.support
    if coarsening is not None:
        return Integrated(family, coarsening, known, outcomes)
    if family.by_structure("canonical", lambda: Canonical.suits(family)):
        return Canonical(family, known, outcomes)
    if support.values is not None or (
        support.integer and support.high - support.low < _FEW_OUTCOMES
    ):
        values = support.values or np.arange(support.low, support.high + 1)
        return Enumerated(family, np.array(values), known, outcomes.shape[1])
    return Integrated(family, Coarsening(), known, outcomes)


def _distinct_rows(
    known: dict[str, Floats], values: Floats, weights: Floats | None
) -> tuple[dict[str, Floats], Floats, Floats]:
    """One row for each set of constants, with its first value in each sample, and its count."""
    n = values.shape[1]
    if not known:
        return known, values[:, :1], np.array([n if weights is None else weights.sum()], float)
    table = np.vstack(list(known.values()))
    _, first, group = np.unique(table, axis=1, return_index=True, return_inverse=True)
    distinct = {name: column[:, first] for name, column in known.items()}
    return distinct, values[:, first], np.bincount(group, weights).astype(float)
