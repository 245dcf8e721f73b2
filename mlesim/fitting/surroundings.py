"""What the likelihood does around a point where derivatives alone cannot be trusted."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.fitting.coordinates import Coordinates
from mlesim.models import Likelihood


@dataclass(frozen=True)
class Surroundings:
    """Each answer has the shape (p, B), with one row for each parameter moved alone."""

    likelihood: Likelihood
    theta: Floats
    value: Floats
    rows: Ints
    space: Coordinates

    def drops(self, steps: Floats) -> Floats:
        """How far the log-likelihood falls after each step."""
        moved = [self.space.along(j, self.theta, step) for j, step in enumerate(steps)]
        values = self.likelihood.value(np.hstack(moved), np.tile(self.rows, len(steps)))
        return self.value - values.reshape(steps.shape)

    def either_side(self, steps: Floats) -> Floats:
        return np.array([self.drops(steps), self.drops(-steps)])

    def smooth(self, information: Floats) -> Bools:
        """Whether the Hessian foretells the fall at a tenth of a standard error."""
        curvature = np.diagonal(information).T
        steps = np.where(curvature > 0, np.minimum(0.1 / np.sqrt(curvature), 0.05), 0.05)
        ratio = self.either_side(steps).sum(axis=0) / (curvature * steps**2)
        return cast(Bools, np.logical_and(curvature > 0, np.abs(ratio - 1) < 0.2))

    def walls(self) -> Bools:
        """Whether the sample is impossible just beyond the point, as below max(x) for a uniform."""
        walled: Bools = (self.either_side(self._to_wall) == np.inf).any(axis=0)
        return walled

    @property
    def _to_wall(self) -> Floats:
        return np.maximum(1e-7, 8 * self.space.resolution(self.theta))

    def cut_off(self) -> Bools:
        """Whether the likelihood rises at a steady slope up to a wall; of shape (B,).

        Beside a wall where the density fades to zero runs a narrow ridge, which holds no maximum:
        off that, the fall grows with the log of the step.
        """
        short, long = (self.either_side(k * self._to_wall).min(axis=0) for k in (1, 10))
        walls, ridge = self.walls(), (short > 1e-3) & (long < 5 * short)
        return cast(Bools, walls.any(axis=0) & ~(walls & ridge).any(axis=0))

    def spike(self) -> Bools:
        """Whether the point sits on a singularity; of shape (B,)."""
        finest = 64 * self.space.resolution(self.theta)
        near = np.maximum(finest, 1e-10)
        tiny, short, long = (self.either_side(s).min(axis=0) for s in (finest, near, 1000 * near))
        # Off a kink the fall grows with the step, here a thousandfold; off a pole, with its log.
        # A faint one could be a cusp, unless it stands at a wall.
        least = np.where(self.walls(), 1e-6 + 1e-11 * np.abs(self.value), 0.01)
        pole = (short > least) & (long < 30 * short) & np.isfinite(long)
        needle = (tiny > self.likelihood.n) & np.isfinite(tiny)
        out_of_range = np.abs(np.log10(self.space.units(self.theta) / self.space.lengths)) > 305
        found: Bools = (pole | needle | out_of_range).any(axis=0)
        return cast(
            Bools, (found & (self.value > -1000 * self.likelihood.n)) | (self.value == np.inf)
        )

    def razor(self) -> Bools:
        """Whether the point is on a ridge ten thousand times narrower than the data; (B,)."""
        steps = np.full(self.theta.shape, 1e-4)
        narrow: Bools = (self.either_side(steps).min(axis=0) > 1).any(axis=0)
        return narrow

    def open_sides(self) -> Floats:
        """-1 or 1 where a long step costs nothing on that side, and something on the other."""
        up, down = np.abs(self.either_side(np.full(self.theta.shape, 30.0))) < 1e-9
        sides: Floats = 1.0 * up - down
        sides[[domain.circular for domain in self.space.domains]] = 0
        return sides

    def edges(self, start: Floats) -> Floats:
        """-1 or 1 where a parameter has run far toward an edge, and could go on at no cost."""
        travel = self.space.travel(start, self.theta)
        direction = np.sign(travel) * (np.abs(travel) > 3)
        direction[[domain.circular for domain in self.space.domains]] = 0
        edges: Floats = direction * (np.abs(self.drops(3 * direction)) < 1e-4)
        return edges
