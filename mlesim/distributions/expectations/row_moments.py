"""The moments of each row's score in a batch of samples, by the cheapest way that suits."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from numpy.polynomial import chebyshev

from mlesim.arrays import Floats, Ints
from mlesim.compiler import Derivatives
from mlesim.distributions.domains import example_values
from mlesim.distributions.expectations.outcomes import Coarsening, integrated_moments
from mlesim.distributions.likelihood import Likelihood
from mlesim.distributions.samples import ColumnSamples

if TYPE_CHECKING:
    from mlesim.distributions.model import Model

#: Each degree is tried in turn, if it needs at most half as many integrals as there are rows.
_DEGREES = (12, 24, 48, 96)
#: The last terms of a series for the information must be under this share of its least value.
_SERIES_ERROR = 1e-5
#: In units. A forward difference errs by this much, and by 1e-16 over it from rounding.
_SLOPE_STEP = 2.0**-24
#: Two ways to a moment agree if they differ by less than this share of the information.
_SAME = 1e-4


def of_samples(array: Floats, rows: Ints) -> Floats:
    """An array's entries for some samples, unless its only one serves them all."""
    return array if len(array) == 1 else array[rows]


def terms_at(
    likelihood: Likelihood, point: Sequence[Floats], units: Floats, rows: Ints
) -> Derivatives:
    terms = likelihood.terms(cast(Floats, point), units, rows)
    assert terms is not None
    return terms


class Moments(NamedTuple):
    """Each row's, on the last axes (B, R)."""

    #: E[U U'], (k, k), and E[U (U U' + H)], (k, k, k).
    second: Floats
    third: Floats
    #: The mass, E[U] and E[U U' + H], to test Bartlett's identities; None if those are known.
    identities: Floats | None

    @classmethod
    def of(cls, table: Floats) -> Moments:
        size = len(table) - 1
        third = table[1:, 1 + size :].reshape(size, size, size, *table.shape[2:])
        return cls(table[1:, 1 : 1 + size], third, table[0])


class RowMoments(ABC):
    #: About how many rows to take at once.
    rows_at_once: int

    @abstractmethod
    def at(
        self, point: Sequence[Floats], units: Floats, rows: Ints, observed: Derivatives | None
    ) -> Moments:
        """Each of the k entries of `point` is (B,), or (B, R). `observed` has the rows' own terms
        there, if those are at hand.
        """


class Canonical(RowMoments):
    """Where the Hessian does not depend on the outcome, it and its slopes are the moments."""

    rows_at_once = 1 << 15

    def __init__(self, family: Model, known: Mapping[str, Floats], outcomes: Floats) -> None:
        self._likelihood = family.likelihood(ColumnSamples({family.response: outcomes, **known}))

    def at(
        self, point: Sequence[Floats], units: Floats, rows: Ints, observed: Derivatives | None
    ) -> Moments:
        hessian = (observed or terms_at(self._likelihood, point, units, rows)).hessian
        third = np.empty((len(point), *hessian.shape))
        for j, entry in enumerate(point):
            step = _SLOPE_STEP * units[j]
            moved = [*point[:j], (entry.T + step).T, *point[j + 1 :]]
            np.subtract(hessian, terms_at(self._likelihood, moved, units, rows).hessian, third[j])
        third *= 1 / _SLOPE_STEP
        return Moments(-hessian, third, None)

    @staticmethod
    def suits(family: Model) -> bool:
        """Whether it gives what integrals do, at some ordinary parameters and outcomes."""
        if not family.path.compiled:
            return False
        params = family.params.values()
        theta = np.array([np.roll(example_values(d), j + 1) for j, d in enumerate(params)])
        known = {k: example_values(family.domains[k])[:, None] for k in family.row_constants}
        outcomes, units = example_values(family.support)[:, None], np.ones_like(theta)
        arguments = list(theta), units, np.arange(len(outcomes)), None
        ours = Canonical(family, known, outcomes).at(*arguments)
        exact = Integrated(family, Coarsening(), known, outcomes).at(*arguments)
        assert exact.identities is not None
        pairs = (ours.second, exact.second), (ours.third, exact.third), (exact.identities[1:], 0)
        error = _SAME * np.abs(exact.second).max(axis=(0, 1))
        return all((np.abs(one - other) <= error).all() for one, other in pairs)


class Enumerated(RowMoments):
    """For a few possible outcomes, each of which is tried in every row."""

    rows_at_once = 1 << 14

    def __init__(self, family: Model, values: Floats, known: Mapping[str, Floats], n: int) -> None:
        self._likelihoods = [
            family.likelihood(ColumnSamples({family.response: np.full((count, n), value), **known}))
            for value in values
            for count in [max(map(len, known.values()), default=1)]
        ]

    def at(
        self, point: Sequence[Floats], units: Floats, rows: Ints, observed: Derivatives | None
    ) -> Moments:
        size, shape = len(point), (len(rows), self._likelihoods[0].n)
        table = np.zeros((1 + size, 1 + size + size * size, *shape))
        weighted = np.empty(table.shape[1:])
        squares = weighted[1 + size :].reshape(size, size, *shape)
        for likelihood in self._likelihoods:
            value, score, hessian = terms = terms_at(
                likelihood, point, units, rows % likelihood.count
            )
            if not value.min() > -np.inf:
                impossible = ~(value > -np.inf)
                value, score, hessian = (np.where(impossible, 0, part) for part in terms)
                value[impossible] = -np.inf
            chance = np.exp(value, out=weighted[0])
            np.multiply(chance, score, out=weighted[1 : 1 + size])
            np.multiply(chance, hessian, out=squares)
            squares += weighted[1 : 1 + size, None] * score
            table[0] += weighted
            table[1:, 1:] += score[:, None] * weighted[1:]
        return Moments.of(table)


class Integrated(RowMoments):
    """By an integral for each row, or by interpolation if the rows differ in one parameter only."""

    rows_at_once = 1 << 16

    def __init__(
        self, family: Model, coarsening: Coarsening, known: Mapping[str, Floats], guess: Floats
    ) -> None:
        """`guess`, (samples, R), is a likely outcome of each row."""
        self._family, self._coarsening, self._known, self._guess = family, coarsening, known, guess

    def at(
        self, point: Sequence[Floats], units: Floats, rows: Ints, observed: Derivatives | None
    ) -> Moments:
        return Moments.of(self._tables(point, units, rows))

    def _tables(self, point: Sequence[Floats], units: Floats, rows: Ints) -> Floats:
        size, guess = len(point), self._guess[rows]
        known = {name: of_samples(column, rows) for name, column in self._known.items()}
        varying = [j for j, entry in enumerate(point) if entry.ndim == 2]
        if known or len(varying) != 1:
            return self._each(point, units, known, guess)
        table = np.empty((1 + size, 1 + size + size * size, *guess.shape))
        pending = np.arange(len(rows))
        for degree in (degree for degree in _DEGREES if 2 * degree < guess.shape[1]):
            own = [entry[pending] for entry in point]
            table[:, :, pending], failed = self._interpolated(
                own, varying[0], degree, units[:, pending], guess[pending]
            )
            if not len(pending := pending[failed]):
                return table
        own = [entry[pending] for entry in point]
        table[:, :, pending] = self._each(own, units[:, pending], {}, guess[pending])
        return table

    def _each(
        self, point: Sequence[Floats], units: Floats, known: Mapping[str, Floats], guess: Floats
    ) -> Floats:
        def flat(values: Floats) -> Floats:
            return np.broadcast_to(values.reshape(len(values), -1), guess.shape).ravel()

        theta, steps = (np.array([flat(entry) for entry in part]) for part in (point, units))
        constants = {name: flat(column) for name, column in known.items()}
        table = integrated_moments(
            self._family, self._coarsening, theta, steps, constants, guess.ravel()
        )
        return table.reshape(*table.shape[:2], *guess.shape)

    def _interpolated(
        self, point: list[Floats], varying: int, degree: int, units: Floats, guess: Floats
    ) -> tuple[Floats, Ints]:
        """Tables from a Chebyshev series, and the samples for which it is not accurate enough."""
        values, nodes = point[varying], chebyshev.chebpts2(degree + 1)
        low, high = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
        middle, half = (low + high) / 2, (high - low) / 2
        at_nodes = [*point[:varying], middle + half * nodes, *point[varying + 1 :]]
        ranks = np.rint((nodes + 1) / 2 * (values.shape[1] - 1)).astype(np.int64)
        likely = np.take_along_axis(guess, np.argsort(values, axis=1)[:, ranks], axis=1)
        table = self._each(at_nodes, units, {}, likely)
        flat = np.ascontiguousarray(table.reshape(-1, *likely.shape).transpose(1, 0, 2))
        series = flat @ np.linalg.inv(chebyshev.chebvander(nodes, degree)).T
        diagonal = np.arange(1, len(table)) * (table.shape[1] + 1)
        error = np.abs(series[:, diagonal, -2:]).max(axis=2)
        inaccurate = (error > _SERIES_ERROR * flat[:, diagonal].min(axis=2)).any(axis=1)
        polynomials = chebyshev.chebvander((values - middle) / np.where(half, half, 1), degree)
        everywhere = (series @ np.ascontiguousarray(polynomials.transpose(0, 2, 1))).swapaxes(0, 1)
        return everywhere.reshape(*table.shape[:2], *values.shape), np.flatnonzero(inaccurate)
