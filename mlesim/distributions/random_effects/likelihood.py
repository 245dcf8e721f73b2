"""A mixed model's likelihood in its named parameters, from one in which it is simpler.

The simpler *coordinates* are those of each predictor's basis, then the entries of the Cholesky
factor of the effects' covariance, then the family's other parameters.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.compiler import Derivatives
from mlesim.distributions.domains import Domain
from mlesim.distributions.likelihood import Likelihood
from mlesim.distributions.random_effects.covariance import EffectsCovariance
from mlesim.distributions.random_effects.starts import improved, largest_sds, moment_estimate
from mlesim.distributions.regression.linear import block_diagonal

#: The most values in the temporary arrays of one call: 8 MB, over which Python's share is small.
_VALUES_AT_ONCE = 1 << 20
#: A search for a peak near a variance of 0 starts at this share of the first guess at an sd, if the
#: log-likelihood there is within the second number of a known peak's. The first guess is at least
#: a standard error from 0, so a peak below it gains well under that.
_SMALL_SD, _NEARLY_AS_LIKELY = 0.1, 2.0


class EffectScores(NamedTuple):
    """Each group's score and information in its own effects, where they are 0."""

    #: The coordinates at which they are taken.
    point: Floats
    #: (effects, B, n) and (effects, effects, B, n)
    score: Floats
    information: Floats
    #: Where the rows within groups speak against those coefficients.
    conflicts: Bools


class Start(NamedTuple):
    theta: Floats
    #: A sizeable sd for each effect, (effects, B).
    sds: Floats
    #: Sds beyond any peak, or NaN where there can be only one.
    largest_sds: Floats
    #: The theta that ignores the groups.
    pooled: Floats


class Marginal(ABC):
    """The log-likelihood with the effects integrated out, at `point`, (B, coordinates)."""

    count: int
    n: int
    #: About how many values each sample needs in temporary arrays.
    footprint: int
    errors: dict[int, str]

    @abstractmethod
    def expansion(self, point: Floats, rows: Ints, order: int, by_group: bool) -> Derivatives:
        """The shapes are (B, m), (B, m, coordinates) and so on, where m is n `by_group`, or 1.

        Derivatives beyond `order` may hold anything.
        """

    @abstractmethod
    def effect_scores(self, point: Floats, rows: Ints) -> EffectScores:
        """For start values, from a `point` that ignores the groups. It may improve on that."""

    def coarse(self) -> "Marginal | None":
        """A far cheaper approximation, if there is one."""
        return None

    def error(self, point: Floats, rows: Ints) -> Floats | None:
        """How far the value may be off, or None if that must be measured."""
        return None

    def expected_information(self, point: Floats, rows: Ints) -> Floats | None:
        """(B, coordinates, coordinates), if it has a closed form."""
        return None


@dataclass(frozen=True)
class Coordinates:
    """The map from theta to the coordinates."""

    #: The coordinates' slopes in all the parameters, except for those of the factor.
    linear: Floats
    covariance: EffectsCovariance
    #: The place of the sds and correlations among the parameters, and of the factor's entries.
    factor: slice
    #: Each parameter's value if it is fixed, and whether it is free.
    declared: Floats
    free: Bools
    #: Whether theta has sds and correlations; otherwise it has the factor's own entries.
    is_named: bool = True

    @staticmethod
    def of(
        triangles: Sequence[Floats], covariance: EffectsCovariance, declared: Floats, free: Bools
    ) -> "Coordinates":
        first, size = sum(map(len, triangles)), len(covariance.params)
        blocks = [np.eye(size)[:, covariance.named_order], np.eye(len(free) - first - size)]
        linear = block_diagonal([*triangles, *blocks])
        return Coordinates(linear, covariance, slice(first, first + size), declared, free)

    def in_factor(self) -> "Coordinates":
        return replace(self, is_named=False)

    def filled(self, theta: Floats) -> Floats:
        filled = np.repeat(self.declared[:, None], theta.shape[1], axis=1)
        filled[self.free] = theta
        return filled

    def point(self, theta: Floats) -> Floats:
        filled, stop = self.filled(theta), self.factor.stop
        point = filled.T.copy()
        point[:, :stop] = (point[:, None, :stop] @ self.linear[:stop, :stop].T)[:, 0]
        if self.is_named:
            point[:, self.factor] = self.covariance.factor(filled[self.factor]).value
        return point

    def slopes(self, theta: Floats, units: Floats) -> tuple[Floats, Floats | None]:
        """Along `units`: the coordinates' slopes, (B, coordinates, p), and the second derivatives
        of the factor's entries, (B, entries, p, p), unless they are 0.
        """
        own, (size, count) = self.factor, theta.shape
        moves = np.zeros((count, len(self.free), size))
        steps = units if units.ndim == 3 else np.eye(size)[..., None] * units
        moves[:, self.free] = steps.transpose(2, 0, 1)
        slopes, inner = self.linear @ moves, moves[:, None, own]
        if not self.is_named:
            return slopes, None
        _, first, second = self.covariance.factor(self.filled(theta)[own], order=2)
        slopes[:, own] = np.ascontiguousarray(first.transpose(1, 2, 0)) @ moves[:, own]
        second = np.ascontiguousarray(second.transpose(2, 3, 0, 1))
        return slopes, inner.swapaxes(2, 3) @ second @ inner

    def chained(self, inner: Derivatives, theta: Floats, units: Floats, order: int) -> Derivatives:
        """Derivatives in the coordinates, as a `Likelihood` gives them, with m on a last axis."""
        slopes, bends = self.slopes(theta, units)
        score = np.ascontiguousarray(inner.score)
        first = (score @ slopes).transpose(2, 0, 1)
        if order < 2:
            return Derivatives(inner.value, first, first[:0])
        hessian = slopes.swapaxes(1, 2)[:, None] @ inner.hessian @ slopes[:, None]
        if bends is not None:
            flat = bends.reshape(*bends.shape[:2], -1)
            hessian += (score[..., self.factor] @ flat).reshape(hessian.shape)
        hessian = (hessian + hessian.swapaxes(2, 3)) / 2
        return Derivatives(inner.value, first, hessian.transpose(2, 3, 0, 1))


class MixedLikelihood(Likelihood):
    """Its n terms are the groups. `start` gives the model's first guess for all the samples."""

    nonsmooth, analytic = False, True

    def __init__(
        self,
        marginal: Marginal,
        coordinates: Coordinates,
        domains: Sequence[Domain],
        start: Callable[[], Start],
    ) -> None:
        self.start = start
        super().__init__(domains, marginal.count, marginal.n)
        self.marginal, self.coordinates, self.errors = marginal, coordinates, marginal.errors

    def _parts(self, theta: Floats, rows: Ints | None) -> Iterator[tuple[slice, Floats, Ints]]:
        """A few columns of theta at a time, with their coordinates and their samples."""
        rows, step = self.rows(rows), max(1, _VALUES_AT_ONCE // self.marginal.footprint)
        if len(rows) and not 0 <= rows.min() <= rows.max() < self.count:
            raise IndexError(f"A row is outside the {self.count} samples")
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            yield part, self.coordinates.point(theta[:, part]), rows[part]

    @np.errstate(all="ignore")
    def guess(self, pooled: Floats, lengths: Floats) -> Start:
        """From a theta that ignores the groups."""
        coordinates, own = self.coordinates, self.coordinates.factor
        filled, size = coordinates.filled(pooled), coordinates.covariance.size
        sds, largest = filled[own][:size], np.empty((size, self.count))
        for part, point, rows in self._parts(pooled, None):
            point, score, information, conflicts = self.marginal.effect_scores(point, rows)
            filled[own, part] = coordinates.covariance.values(moment_estimate(score, information))
            filled[own.stop :, part] = point[:, own.stop :].T
            largest[:, part] = largest_sds(score, information, conflicts, sds[:, part])
        theta = filled[coordinates.free]
        if (coarse := self.marginal.coarse()) is not None:
            cheaper = MixedLikelihood(coarse, coordinates, self.domains, self.start)
            theta = improved(cheaper, theta, lengths)
        return Start(theta, sds, largest, pooled)

    def rival_starts(self, theta: Floats, value: Floats, rows: Ints) -> tuple[Floats, Ints] | None:
        """Large sds, and small ones where the model without effects is nearly as likely."""
        coordinates, start = self.coordinates, self.start()
        sds = slice(coordinates.factor.start, coordinates.factor.start + len(start.sds))
        places = np.flatnonzero(np.isfinite(start.largest_sds[0, rows] + value))
        if not len(places) or not coordinates.free[sds].any():
            return None
        own = rows[places]
        large, small = (coordinates.filled(x[:, own]) for x in (start.theta, start.pooled))
        large[sds], small[sds] = start.largest_sds[:, own], _SMALL_SD * start.sds[:, own]
        is_apart = (coordinates.filled(theta[:, places])[sds] > small[sds]).any(axis=0)
        large, small = large[coordinates.free], small[coordinates.free]
        is_apart &= self.value(small, own) > value[places] - _NEARLY_AS_LIKELY
        return np.hstack([large, small[:, is_apart]]), np.r_[places, places[is_apart]]

    @np.errstate(all="ignore")
    def value(self, theta: Floats, rows: Ints | None = None) -> Floats:
        values = np.empty(theta.shape[1])
        for part, point, own in self._parts(theta, rows):
            values[part] = self.marginal.expansion(point, own, 0, False).value[:, 0]
        return np.fmax(values, -np.inf)

    @np.errstate(all="ignore")
    def _expansion(
        self, theta: Floats, units: Floats, rows: Ints | None, order: int, by_group: bool
    ) -> Derivatives:
        shape, size = (theta.shape[1], self.n if by_group else 1), len(theta)
        whole = Derivatives(*(np.empty((size,) * k + shape) for k in (0, 1, order)))
        for part, point, own in self._parts(theta, rows):
            inner = self.marginal.expansion(point, own, order, by_group)
            found = self.coordinates.chained(inner, theta[:, part], units[..., part], order)
            for array, values in zip(whole[: order + 1], found, strict=False):
                array[..., part, :] = values
        return whole if by_group else Derivatives(*(array[..., 0] for array in whole))

    def derivatives(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives:
        return self._expansion(theta, units, rows, 2, by_group=False)

    def terms(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives:
        return self._expansion(theta, units, rows, 2, by_group=True)

    def term_scores(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Floats:
        return self._expansion(theta, units, rows, 1, by_group=True).score

    @np.errstate(all="ignore")
    def rounding(self, theta: Floats, units: Floats, rows: Ints) -> Floats:
        errors = np.empty(theta.shape[1])
        for part, point, own in self._parts(theta, rows):
            if (known := self.marginal.error(point, own)) is None:
                return super().rounding(theta, units, rows)
            errors[part] = known
        return errors

    @np.errstate(all="ignore")
    def expected_information(
        self, theta: Floats, units: Floats, rows: Ints | None = None
    ) -> Floats | None:
        information = np.empty((len(theta), *theta.shape))
        for part, point, own in self._parts(theta, rows):
            if (inner := self.marginal.expected_information(point, own)) is None:
                return None
            slopes = self.coordinates.slopes(theta[:, part], units[..., part])[0]
            information[..., part] = (slopes.swapaxes(1, 2) @ inner @ slopes).transpose(1, 2, 0)
        return information
