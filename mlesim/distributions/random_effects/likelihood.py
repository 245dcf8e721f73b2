"""A mixed model's likelihood in its named parameters, from one in which it is simpler.

The simpler *coordinates* are those of each predictor's basis, then the entries of the Cholesky
factor of the effects' covariance, then the family's other parameters.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.compiler import Derivatives
from mlesim.distributions.domains import Domain
from mlesim.distributions.likelihood import Likelihood
from mlesim.distributions.random_effects.covariance import EffectsCovariance
from mlesim.distributions.random_effects.starts import moment_estimate
from mlesim.distributions.regression.linear import block_diagonal

#: The most values in the temporary arrays of one call: 8 MB, over which Python's share is small.
_VALUES_AT_ONCE = 1 << 20


class EffectScores(NamedTuple):
    """Each group's score and information in its own effects, where they are 0."""

    #: The coordinates at which they are taken.
    point: Floats
    #: (effects, B, n) and (effects, effects, B, n)
    score: Floats
    information: Floats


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

    def error(self, point: Floats, rows: Ints) -> Floats | None:
        """How far the value may be off, or None if that must be measured."""
        return None

    def expected_information(self, point: Floats, rows: Ints) -> Floats | None:
        """(B, coordinates, coordinates), if it has a closed form."""
        return None


class Coordinates:
    """The map from theta to the coordinates. `declared` has a value for each fixed parameter."""

    def __init__(
        self,
        triangles: Sequence[Floats],
        covariance: EffectsCovariance,
        declared: Floats,
        free: Bools,
    ) -> None:
        self._covariance, self._declared, self._free = covariance, declared, free
        first = sum(map(len, triangles))
        self._linear = block_diagonal([*triangles, np.eye(len(declared) - first)])
        self._factor = slice(first, first + len(covariance.params))

    def _filled(self, theta: Floats) -> Floats:
        filled = np.repeat(self._declared[:, None], theta.shape[1], axis=1)
        filled[self._free] = theta
        return filled

    def point(self, theta: Floats) -> Floats:
        filled, first = self._filled(theta), self._factor.start
        point = np.ascontiguousarray(filled.T)
        point[:, :first] = (point[:, None, :first] @ self._linear[:first, :first].T)[:, 0]
        point[:, self._factor] = self._covariance.factor(filled[self._factor]).value
        return point

    def with_variances(self, theta: Floats, point: Floats, covariance: Floats) -> Floats:
        """`theta` with this covariance of the effects, and the family's parameters of `point`."""
        filled = self._filled(theta)
        filled[self._factor] = self._covariance.values(covariance)
        filled[self._factor.stop :] = point[:, self._factor.stop :].T
        return filled[self._free]

    def slopes(self, theta: Floats, units: Floats) -> tuple[Floats, Floats]:
        """Along `units`: the coordinates' slopes, (B, coordinates, p), and the second derivatives
        of the factor's entries, (B, entries, p, p).
        """
        own, (size, count) = self._factor, theta.shape
        moves = np.zeros((count, len(self._free), size))
        steps = units if units.ndim == 3 else np.eye(size)[..., None] * units
        moves[:, self._free] = steps.transpose(2, 0, 1)
        _, first, second = self._covariance.factor(self._filled(theta)[own], order=2)
        slopes, inner = self._linear @ moves, moves[:, None, own]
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
        flat = bends.reshape(*bends.shape[:2], -1)
        hessian += (score[..., self._factor] @ flat).reshape(hessian.shape)
        hessian = (hessian + hessian.swapaxes(2, 3)) / 2
        return Derivatives(inner.value, first, hessian.transpose(2, 3, 0, 1))


class MixedLikelihood(Likelihood):
    """Its n terms are the groups."""

    nonsmooth, analytic = False, True

    def __init__(
        self, marginal: Marginal, coordinates: Coordinates, domains: Sequence[Domain]
    ) -> None:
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
    def start(self, pooled: Floats) -> Floats:
        """Start values, from a theta that ignores the groups."""
        theta = pooled.copy()
        for part, point, own in self._parts(pooled, None):
            point, score, information = self.marginal.effect_scores(point, own)
            covariance = moment_estimate(score, information)
            theta[:, part] = self.coordinates.with_variances(theta[:, part], point, covariance)
        return theta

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
