"""The free coordinates in which every search steps.

A parameter with an edge steps in a logarithm or a logit, and any other in a length that suits its
sample. So a step of 1 is sizeable for all of them, whatever the data's units, and every edge and
limit lies infinitely far away, where one rule can recognise it.
"""

from dataclasses import dataclass

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions import Domain

#: Floats end at 1e308 and 1e-308, which leaves room for one more long step.
_LARGEST = 1e300
#: Beside an edge other than 0, a parameter with coarser steps than this has three digits left.
_COARSEST = 1e-3
#: A start on an edge is moved in by this share of the way, which is 7 steps in its logarithm.
_INSET = 1e-3


@dataclass(frozen=True)
class Coordinates:
    domains: tuple[Domain, ...]
    #: (p, B); 1 for the parameters that have an edge.
    lengths: Floats

    @classmethod
    def of(cls, domains: tuple[Domain, ...], lengths: Floats) -> "Coordinates":
        return cls(domains, np.where([[d.bounded] for d in domains], 1.0, lengths))

    def take(self, columns: Ints | Bools) -> "Coordinates":
        return Coordinates(self.domains, self.lengths[:, columns])

    def units(self, theta: Floats) -> Floats:
        units = self.lengths.copy()
        for j, domain in enumerate(self.domains):
            if domain.bounded:
                units[j] = domain.unit(theta[j])
        return units

    def move(self, theta: Floats, step: Floats) -> Floats:
        moved = step * self.lengths
        for j, domain in enumerate(self.domains):
            moved[j] = domain.move(theta[j], moved[j])
        return moved

    def moves(self, theta: Floats, steps: Floats) -> Floats:
        """`theta` after each of K steps, (p, K, B)."""
        return Coordinates(self.domains, self.lengths[:, None]).move(theta[:, None], steps)

    @property
    def bounded(self) -> Bools:
        """Which parameters step in a logarithm or a logit, (p, 1)."""
        return np.array([[domain.bounded] for domain in self.domains])

    def is_in_range(self, theta: Floats) -> Bools:
        """Whether floating point has room for every parameter to move on, (B,)."""
        sizes = np.where(self.bounded, self.units(theta), np.abs(theta) + 1)
        room = (sizes > 1 / _LARGEST) & (sizes < _LARGEST)
        coarse = self.bounded & (self.resolution(theta) > _COARSEST)
        return np.asarray((room & ~coarse).all(axis=0))

    def bends(self, theta: Floats, score: Floats) -> Floats:
        """What the curving of the coordinates adds to the Hessian's diagonal."""
        added = np.empty_like(score)
        for j, domain in enumerate(self.domains):
            added[j] = domain.bend(theta[j]) * score[j]
        return added

    def resolution(self, theta: Floats) -> Floats:
        """The smallest step that floating point can take."""
        return np.spacing(np.abs(theta)) / self.units(theta)

    def travel(self, start: Floats, theta: Floats) -> Floats:
        """The step that leads from `start` to `theta`."""
        travel = (theta - start) / self.lengths
        for j, domain in enumerate(self.domains):
            if domain.bounded:
                travel[j] = 0
            if domain.circular:
                travel[j] = domain.difference(theta[j], start[j]) / self.lengths[j]
            if domain.low > -np.inf:
                travel[j] += np.log(theta[j] - domain.low) - np.log(start[j] - domain.low)
            if domain.high < np.inf:
                travel[j] -= np.log(domain.high - theta[j]) - np.log(domain.high - start[j])
        return travel

    def inside(self, theta: Floats) -> Floats:
        """`theta`, with values on or beyond an edge brought a little way in. NaN stays."""
        theta = theta.copy()
        for j, domain in enumerate(self.domains):
            below, above = theta[j] <= domain.low, theta[j] >= domain.high
            if not domain.discrete and (below | above).any():
                nearest = np.clip(theta[j], domain.low, domain.high)
                overshoot = np.nan_to_num(np.abs(theta[j] - nearest), nan=0, posinf=0)
                gap = np.minimum(np.where(overshoot > 0, overshoot, 1), domain.high - domain.low)
                sign = np.where(below, -1, 1)
                far = domain.move(domain.centre, -np.log(_INSET) * sign * self.lengths[j])
                near = np.clip(nearest - sign * gap * _INSET, *domain.interior)
                theta[j] = np.where(below | above, np.where(np.isinf(nearest), far, near), theta[j])
        return theta

    def on_edges(self, theta: Floats, edge: Floats) -> Floats:
        """`theta`, moved onto the low edge where `edge` is -1 and the high where it is 1."""
        lows, highs = np.array([[[d.low], [d.high]] for d in self.domains]).transpose(1, 0, 2)
        return np.where(edge < 0, lows, np.where(edge > 0, highs, theta))
