"""What a batch of searches maximises: a likelihood, in free coordinates, with some of them held."""

from dataclasses import dataclass, replace

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.compiler import Derivatives
from mlesim.distributions import Likelihood
from mlesim.inference.algebra import diagonal_matrices, eigenvectors, sandwich, turned_back
from mlesim.inference.coordinates import Coordinates

#: A log-likelihood with more rounding error than this is no evidence of anything. It is a tenth of
#: the least gain that counts against an estimator.
MOST_ROUNDING = 1e-4
#: Along a direction that is exactly flat, rounding leaves derivatives of about 1e-16 for each
#: observation. Anything under a thousand times that counts as 0.
_FLAT = 1e-13


@dataclass(frozen=True)
class Objective:
    """Search k is on the sample `rows[k]`. A held parameter has no score, and a curvature of 1."""

    likelihood: Likelihood
    rows: Ints
    space: Coordinates
    #: (p, B), or None if every parameter is free.
    held: Bools | None = None
    #: Whether a point with too much rounding error counts as impossible. That costs a further pass.
    guarded: bool = False

    @classmethod
    def of(cls, likelihood: Likelihood, rows: Ints, lengths: Floats) -> "Objective":
        return cls(likelihood, rows, Coordinates.of(likelihood.domains, lengths))

    def take(self, columns: Ints | Bools) -> "Objective":
        held = None if self.held is None else self.held[:, columns]
        space = self.space.take(columns)
        return Objective(self.likelihood, self.rows[columns], space, held, self.guarded)

    def holding(self, held: Bools) -> "Objective":
        return replace(self, held=held | ~self.free) if held.any() else self

    @property
    def free(self) -> Bools:
        return np.ones(self.space.lengths.shape, dtype=bool) if self.held is None else ~self.held

    def value(self, theta: Floats) -> Floats:
        return self._reliable(theta, self.likelihood.value(theta, self.rows))

    def values(self, points: Floats) -> Floats:
        """At K points for each search: from (p, K, B) to (K, B)."""
        flat = np.ascontiguousarray(points.reshape(len(points), -1))
        if self.guarded:
            values = self.take(np.tile(np.arange(len(self.rows)), points.shape[1])).value(flat)
        else:
            values = self.likelihood.value(flat, np.tile(self.rows, points.shape[1]))
        return values.reshape(points.shape[1:])

    def either_side(self, theta: Floats, steps: Floats | float) -> Floats:
        """The values after a step up, and a step down, of each parameter alone, (2, p, B)."""
        moves = diagonal_matrices(np.where(self.free, steps, 0.0))
        points = self.space.moves(theta, np.concatenate([moves, -moves], axis=1))
        return self.values(points).reshape(2, *theta.shape)

    def rounding(self, theta: Floats) -> Floats:
        return self.likelihood.rounding(theta, self.space.units(theta), self.rows)

    @property
    def most_rounding(self) -> float:
        return max(MOST_ROUNDING, _FLAT * self.likelihood.total)  # Huge counts bring their own.

    def is_reliable(self, theta: Floats) -> Bools:
        return self.rounding(theta) <= self.most_rounding

    def _reliable(self, theta: Floats, value: Floats) -> Floats:
        return np.where(self.is_reliable(theta), value, -np.inf) if self.guarded else value

    def derivatives(self, theta: Floats) -> Derivatives:
        """With respect to theta / units."""
        value, score, hessian = self.likelihood.derivatives(
            theta, self.space.units(theta), self.rows
        )
        if self.held is not None:
            score = np.where(self.held, 0, score)
            hessian = np.where(
                self.held | self.held[:, None], -diagonal_matrices(self.held), hessian
            )
        return Derivatives(self._reliable(theta, value), score, hessian)

    def along_axes(self, theta: Floats, information: Floats) -> tuple[Floats, Floats, Floats]:
        """The eigenvectors of `information`, and the score and information taken afresh along them.

        Along a narrow ridge the curvature is a tiny difference of huge entries, and is lost in
        their rounding. Differentiating along the ridge itself recovers it.
        """
        free, axes = self.free, eigenvectors(information)[1]
        directions = axes * (self.space.units(theta) * free)[:, None]
        _, score, hessian = self.likelihood.derivatives(theta, directions, self.rows)
        added = np.where(free, self.space.bends(theta, turned_back(axes, score)), -1)
        hessian = hessian + sandwich(axes.transpose(1, 0, 2), diagonal_matrices(added))
        sizes = np.maximum(np.abs(score), np.abs(np.diagonal(hessian).T))
        flat = sizes < _FLAT * self.likelihood.total
        return axes, np.where(flat, 0, score), np.where(flat | flat[:, None], 0, -hessian)
