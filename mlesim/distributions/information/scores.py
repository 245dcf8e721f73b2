"""The distribution of the score, from weighted outcomes: nodes of a quadrature, or simulations."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from typing import Self, cast

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.distributions.information.extrapolation import DEPTH_WEIGHTS, Extrapolation
from mlesim.distributions.likelihood import Likelihood
from mlesim.distributions.quadrature import Quadrature
from mlesim.distributions.quadrature.power_tails import PowerTail

#: An eigenvalue of an information matrix with a unit diagonal that is only rounding error.
_SINGULAR = 1e-12
#: How far E[U] / sd(U) may be from 0 through finite differences alone.
_CENTRED = 1e-4
#: Standard errors that Monte Carlo noise exceeds with a probability of 7e-6.
_NOISE = 4.5
#: An infinite moment is computed with outcomes this rare clipped, as a simulation would miss them.
_RARE = 1e-7


#: Simulated Hessians hold up to this many entries, which is 32 MB, in between these many rows.
_HESSIAN_ENTRIES, _FEWEST_ROWS, _MOST_ROWS = 1 << 22, 4096, 1 << 17
#: Samples for each parameter, from which a regression on the scores adds under 2% to the noise.
_SAMPLES_TO_REGRESS = 25
#: Batches are added, up to this many in all, until the information is good to this share. That is
#: safely under the 1% at which the checks would give up their control variate.
_MOST_BATCHES, _WANTED_NOISE = 32, 0.008


def simulated_rows(parameters: int) -> int:
    """How many single observations to simulate for the moments of their scores."""
    return max(min(_HESSIAN_ENTRIES // parameters**2, _MOST_ROWS), _FEWEST_ROWS)


class ScoreDistribution(ABC):
    """Moments for one observation, in coordinates phi with d theta = basis @ d phi."""

    basis: Floats
    mean: Floats
    information: Floats
    curvature: Floats
    #: By coordinate: E[U] = 0 with a positive variance; that variance is finite; so is E|U|^3.
    regular: Bools
    finite: Bools
    has_third_moment: Bools
    exact: bool
    #: The largest relative standard error that simulation leaves on the information's diagonal.
    noise = 0.0

    @abstractmethod
    def shape(self, loadings: Floats) -> tuple[Floats, Floats]:
        """The skewness and excess kurtosis of each entry of `loadings @ U`."""

    @abstractmethod
    def bias_term(self, inverse: Floats) -> Floats:
        """E[U (U' A U + tr(A H))], for the matrix A = `inverse`."""

    @cached_property
    def spectrum(self) -> tuple[Floats, Floats]:
        """The information's pseudo-inverse over the regular coordinates, and its null vectors."""
        chosen = np.flatnonzero(self.regular)
        values, within = np.linalg.eigh(self.information[np.ix_(chosen, chosen)])
        vectors = np.zeros((len(self.regular), len(chosen)))
        vectors[chosen] = within
        known = values > _SINGULAR * values.max(initial=0)
        return (vectors[:, known] / values[known]) @ vectors[:, known].T, vectors[:, ~known]

    def restricted(self, regular: Bools) -> Self:
        """A copy in which only those of these coordinates stay regular."""
        other = copy.copy(self)
        other.regular = self.regular & regular
        vars(other).pop("spectrum", None)
        return other

    @property
    def smooth(self) -> bool:
        """Whether var(U) = -E[H], which fails at a kink."""
        pairs = np.ix_(self.regular, self.regular)
        return bool(np.allclose(self.information[pairs], self.curvature[pairs], atol=1e-2))


class WeightedScores(ScoreDistribution):
    """`likelihood` has one sample for each weight, and each counts as `size` observations."""

    def __init__(self, likelihood: Likelihood, theta: Floats, weights: Floats, size: int) -> None:
        self._likelihood, self._theta, self._size = likelihood, theta, size
        self.weights = weights / weights.sum()
        self._steps = _steps(likelihood, theta, self.weights)
        rooms = [
            _edge_room(d.edge_distance(t)) for d, t in zip(likelihood.domains, theta, strict=True)
        ]
        self._units = np.minimum(self._steps * 10 * np.sqrt(size), rooms)
        across = np.ones(len(weights))
        value, score, hessian = likelihood.derivatives(
            np.outer(theta, across), np.outer(self._units, across)
        )
        usable = (np.abs(score) < 1e75) & (value > -np.inf)  # Fourth powers must stay finite.
        self.finite = ~usable @ np.abs(self.weights) < 1e-10
        self.has_third_moment = self.finite.copy()
        self._has_fourth_moment = True
        self.score = np.where(usable, score, 0)
        self.hessian = np.where(np.isfinite(hessian) & usable & usable[:, None], hessian, 0)
        self.mean = self.score @ self.weights / size
        self.information = (self.score * self.weights) @ self.score.T / size
        self.curvature = -self.hessian @ self.weights / size

    def _standardise(self) -> None:
        """Rescale the coordinates to unit variance, where they have one."""
        variance = np.diag(self.information)
        factor = np.where(self.finite & (variance > 0), variance, 1.0) ** -0.5
        square = np.outer(factor, factor)
        self.basis = np.diag(self._units * factor)
        self.mean, self.score = self.mean * factor, self.score * factor[:, None]
        self.information, self.curvature = self.information * square, self.curvature * square
        self.hessian = self.hessian * square[:, :, None]

    def shape(self, loadings: Floats) -> tuple[Floats, Floats]:
        z = loadings @ self.score
        z /= np.sqrt(z**2 @ self.weights)[:, None]
        if not self._has_fourth_moment:
            for row in z:
                order = np.argsort(-np.abs(row))
                limit = abs(row[order[np.argmax(np.cumsum(self.weights[order]) > _RARE)]])
                np.clip(row, -limit, limit, out=row)
        return z**3 @ self.weights, z**4 @ self.weights - 3

    def bias_term(self, inverse: Floats) -> Floats:
        quadratic = ((inverse @ self.score) * self.score).sum(axis=0)
        trace = np.einsum("tu,tum->m", inverse, self.hessian)
        term: Floats = self.score @ (self.weights * (quadratic + trace)) / self._size
        return term


class IntegratedScores(WeightedScores):
    exact = True

    def __init__(self, likelihood: Likelihood, theta: Floats, quadrature: Quadrature) -> None:
        super().__init__(likelihood, theta, quadrature.weights, 1)
        # Without a power law to extrapolate, a finite variance needs the far tail to add little.
        far = (np.abs(self.weights) < 1e-19) & (not quadrature.discrete)
        far[[first for first, _ in quadrature.tails]] = False
        remote = self.score[:, far] ** 2 @ self.weights[far]
        self.finite &= remote <= 1e-2 * np.diag(self.information)
        #: The parameters that move an end of the support at which the density is steep.
        self.moves_support = np.zeros(len(theta), dtype=bool)
        for first, tail in quadrature.tails:
            self._add_tail(first, tail)
            if tail.is_steep_end:
                # The Hellinger distance then grows faster than the step, whatever E[U] is.
                self.moves_support |= self._excludes(first)
        self._standardise()
        centred = np.abs(self.mean) < _CENTRED + 10 * quadrature.error
        self.regular = self.finite & centred & ~self.moves_support & (np.diag(self.information) > 0)

    def _add_tail(self, first: int, tail: PowerTail) -> None:
        """Put the score's extrapolation in place of its value at the tail's first probe."""
        probes, mass = slice(first, first + 3), self.weights[first]
        score, hessian = (
            Extrapolation(self.score[:, probes], tail),
            Extrapolation(self.hessian[..., probes], tail),
        )
        self.finite &= score.has_moment(2)
        self.has_third_moment &= score.has_moment(3)
        self._has_fourth_moment &= bool(score.has_moment(4)[self.finite].all())
        self.mean = self.mean + mass * score.mean_gain
        self.information = self.information + mass * score.product_gain
        self.curvature = self.curvature - mass * hessian.mean_gain
        self.weights = np.append(self.weights, mass * DEPTH_WEIGHTS)
        self.weights[first] = 0
        self.score = np.concatenate([self.score, score.at_depths()], axis=-1)
        self.hessian = np.concatenate([self.hessian, hessian.at_depths()], axis=-1)

    def _excludes(self, row: int) -> Bools:
        """Which parameters can, by a small move, make this outcome impossible."""
        size = len(self._theta)
        moves = np.hstack([np.diag(self._steps), -np.diag(self._steps)]) / 16
        points = self._theta[:, None] + moves
        domains = self._likelihood.domains
        allowed = np.all([d.contains(t) for d, t in zip(domains, points, strict=True)], axis=0)
        impossible = self._likelihood.value(points, np.full(2 * size, row)) == -np.inf
        return cast(Bools, np.any((impossible & allowed).reshape(2, size), axis=0))


class SimulatedScores(WeightedScores):
    exact = False

    def __init__(
        self, likelihood: Likelihood, theta: Floats, more: Iterable[Likelihood] = ()
    ) -> None:
        """`more` are batches like the first, for an information that would be too noisy."""
        count = likelihood.count
        super().__init__(likelihood, theta, np.ones(count), likelihood.n)
        self._standardise()
        noise = self.score.std(axis=1) / np.sqrt(count) / self._size
        self.regular = self.finite & (np.abs(self.mean) < _NOISE * noise)
        # Where the two forms of the information agree, the curvature is by far the less noisy.
        products = self.score * self.score[:, None]
        gap = (products + self.hessian).std(axis=2) / np.sqrt(count) / self._size
        agree = np.abs(self.information - self.curvature) <= _NOISE * gap
        slopes = self._slopes_on_score()
        hessian = self.hessian - slopes @ self.score
        quieter = np.diag(hessian.std(axis=2) < products.std(axis=2))
        pairs = np.ix_(self.regular, self.regular)
        by_curvature = (
            agree[pairs].all()
            and quieter[self.regular].all()
            and (np.linalg.eigvalsh(self.curvature[pairs]) > 1e-6).all()
        )
        if by_curvature:
            self.curvature = -hessian.mean(axis=2) / self._size
        diagonal = np.diagonal(hessian if by_curvature else products)[:, self.regular]
        relative = diagonal.std(axis=0) / np.abs(diagonal.mean(axis=0))
        self.noise = float(relative.max(initial=0) / np.sqrt(count))
        batches = math.ceil(min((self.noise / _WANTED_NOISE) ** 2, _MOST_BATCHES + 1))
        if 1 < batches <= _MOST_BATCHES:
            self._average_with(islice(more, batches - 1), slopes)
        if by_curvature:
            self.information[pairs] = self.curvature[pairs]

    def _slopes_on_score(self) -> Floats:
        """The Hessians' regression on the scores, which have a known mean of 0.

        In an exponential family that explains all of their noise.
        """
        slopes, score = np.zeros((len(self.score),) * 3), self.score[self.regular]
        if len(self.weights) >= _SAMPLES_TO_REGRESS * len(score):
            centred = score - score.mean(axis=1, keepdims=True)
            inverse = np.linalg.pinv(centred @ centred.T, hermitian=True)
            slopes[..., self.regular] = self.hessian @ centred.T @ inverse
        return slopes

    def _average_with(self, batches: Iterable[Likelihood], slopes: Floats) -> None:
        across, found = np.ones(len(self.weights)), [(self.information, self.curvature)]
        theta, units = np.outer(self._theta, across), np.outer(np.diag(self.basis), across)
        for batch in batches:
            _, score, hessian = batch.derivatives(theta, units)
            curvature = slopes @ score.mean(axis=1) - hessian.mean(axis=2)
            moments = score @ score.T / len(across) / self._size, curvature / self._size
            if np.isfinite(moments).all():
                found.append(moments)
        self.information, self.curvature = np.mean(found, axis=0)
        self.noise /= math.sqrt(len(found))

    def shape(self, loadings: Floats) -> tuple[Floats, Floats]:
        """Shrunk toward 0 by their Monte Carlo error, and rescaled to one observation."""
        skewness, kurtosis = super().shape(loadings)
        count = len(self.weights)
        return (
            _beyond(skewness, 3 * np.sqrt(15 / count)) * np.sqrt(self._size),
            _beyond(kurtosis, 3 * np.sqrt(24 / count)) * self._size,
        )

    def bias_term(self, inverse: Floats) -> Floats:
        """As -E[grad tr(A H)] - 2 cov(H, A U), by Bartlett's third identity.

        The noise of a simulated third moment of U would grow with n, and hide the answer.
        """
        centred = self.hessian - self.hessian.mean(axis=2, keepdims=True)
        covariance = np.einsum("kum,um->k", centred, inverse @ self.score) / len(self.weights)
        rows = np.arange(min(len(self.weights), max(64, 4000 // self._size)))
        scale, slopes = np.diag(self.basis), []
        ratio = np.outer(scale / self._units, scale / self._units)
        for j, step in enumerate(np.minimum(0.03 * scale, self._units / 30)):
            traces = []
            for side in (1, -1):
                theta = np.outer(self._theta, np.ones(len(rows)))
                theta[j] += side * step
                units = np.outer(self._units, np.ones(len(rows)))
                hessian = self._likelihood.derivatives(theta, units, rows).hessian.mean(axis=2)
                traces.append((inverse * ratio * hessian).sum())
            slopes.append((traces[0] - traces[1]) / (2 * step) * scale[j])
        term: Floats = -(np.array(slopes) + 2 * covariance) / self._size
        return term


def _beyond(values: Floats, noise: float) -> Floats:
    return values - np.clip(values, -noise, noise)


def _edge_room(edge_distance: Floats) -> float:
    return float(edge_distance) if edge_distance > 0 else np.inf


def _steps(likelihood: Likelihood, theta: Floats, weights: Floats) -> Floats:
    """For each parameter, a step that changes a typical outcome's log-likelihood by about 0.1."""
    size, outcomes = len(theta), 64 if likelihood.n == 1 else 8
    rows = np.searchsorted(np.cumsum(weights), (np.arange(outcomes) + 0.5) / outcomes)
    here = likelihood.value(np.outer(theta, np.ones(outcomes)), rows)
    sign, longest = _inward(likelihood, theta)
    first = steps = np.minimum(np.where(theta == 0, 0.1, np.abs(theta) / 10), longest)
    for _ in range(24):
        points = np.repeat(theta[:, None] + np.diag(sign * steps), outcomes, axis=1)
        moved = likelihood.value(points, np.tile(rows, size)).reshape(size, outcomes)
        change = np.sqrt(np.mean(np.fmin((moved - here) ** 2, 1), axis=1))
        factor = np.where(change > 0.7, 1 / 64, np.minimum(0.1 / change, 64))
        better = np.minimum(steps * factor, longest)
        if (np.abs(np.log(better / steps)) < 1).all():
            return cast(Floats, better)
        steps = better
    return np.where((change > 0) & (change <= 0.7), steps, first)


def _inward(likelihood: Likelihood, theta: Floats) -> tuple[Floats, Floats]:
    """The side on which each parameter has more room, and the longest step to take."""
    signs, longest = [], []
    for domain, value in zip(likelihood.domains, theta, strict=True):
        signs.append(1.0 if domain.high - value >= value - domain.low else -1.0)
        width = 2 * np.pi if domain.circular else domain.high - domain.low
        longest.append(min(_edge_room(domain.edge_distance(value)), width) / 4)
    return np.array(signs), np.array(longest)
