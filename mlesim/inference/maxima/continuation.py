"""Following a profile likelihood: each point is predicted from the last few."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import exprel

from mlesim.arrays import Bools, Floats, Ints
from mlesim.inference.algebra import eigenvectors
from mlesim.inference.coordinates import Coordinates
from mlesim.inference.objective import Objective
from mlesim.inference.optimize.optimizer_state import Batch

#: From the estimate for equal steps, Newton's method has all the digits of a rate after these.
_RATE_ITERATIONS = 5
#: It keeps the standard error along a flat direction finite.
_LEAST_CURVATURE = 1e-60


class Trend(NamedTuple):
    """The curve a + b exp(rate t) through three points. Near a limit, everything is like that."""

    #: At the last point.
    slope: Floats
    #: 0 for a straight line, and where the points have no trend because they turn.
    rate: Floats
    monotone: Bools

    @classmethod
    def of(cls, steps: Floats, changes: Floats) -> "Trend":
        """From two steps in t and what they changed, each on the first axis."""
        (first, second), slopes = steps, (changes[0] / steps[0], changes[1] / steps[1])
        growth = np.log(slopes[1] / slopes[0])
        monotone = np.isfinite(growth)
        rate = np.where(monotone, 2 * growth / (first + second), 0)
        for _ in range(_RATE_ITERATIONS):
            miss = np.log(exprel(rate * second) / exprel(-rate * first)) - growth
            change = miss / (
                second * _mean_place(rate * second) + first * _mean_place(-rate * first)
            )
            rate = np.where(np.isfinite(change), rate - change, rate)
        rate = np.where(monotone, rate, 0)
        return cls(slopes[1] / exprel(-np.nan_to_num(rate * second)), rate, monotone)

    def change(self, step: Floats) -> Floats:
        change: Floats = self.slope * step * exprel(self.rate * step)
        return change

    @property
    def remainder(self) -> Floats:
        """The change still to come, if the trend goes on for ever."""
        return np.where(self.rate < 0, -self.slope / self.rate, np.inf * self.slope)


def _mean_place(x: Floats) -> Floats:
    """The derivative of log(exprel(x)), which is 1/2 near 0."""
    return np.where(np.abs(x) < 1e-4, 0.5, -1 / np.expm1(-x) - 1 / x)


@dataclass
class ProfilePath(Batch):
    """The last three points of each walk along a profile, the latest last. Missing ones are NaN."""

    #: The distance walked, and the profiled quantity's value.
    t: Floats
    position: Floats
    theta: Floats
    value: Floats
    #: d theta / d position at the first point.
    tangent: Floats

    @classmethod
    def beginning(
        cls, position: Floats, theta: Floats, value: Floats, tangent: Floats
    ) -> "ProfilePath":
        def history(first: Floats) -> Floats:
            return np.array([np.nan * first, np.nan * first, first])

        t = history(np.zeros_like(position))
        return cls(t, history(position), history(theta), history(value), tangent)

    def append(
        self, which: Ints, t: Floats, position: Floats, theta: Floats, value: Floats
    ) -> None:
        pairs = (self.t, t), (self.position, position), (self.theta, theta), (self.value, value)
        for history, latest in pairs:
            history[:-1, ..., which] = history[1:, ..., which]
            history[-1][..., which] = latest

    def moves(self, space: Coordinates) -> Floats:
        """The last two steps in the free coordinates, (2, p, B)."""
        return np.array([space.travel(self.theta[k], self.theta[k + 1]) for k in (0, 1)])

    def predictions(self, space: Coordinates, t: Floats, position: Floats) -> Floats:
        """Guesses at the point for `t`, (p, K, B), since a ridge may be straight in any of them."""
        last, step, steps = self.theta[-1], t - self.t[-1], np.diff(self.t, axis=0)
        moves, ahead, first = self.moves(space), position - self.position[-1], np.isnan(steps[1])
        secant = (last - self.theta[-2]) / (self.position[-1] - self.position[-2])
        straight = np.where(first, self.tangent, secant) * ahead
        linear = np.where(first, straight / space.units(last), moves[1] / steps[1] * step)
        curved = Trend.of(steps[:, None], moves).change(step)
        guesses = [last, space.move(last, linear), space.move(last, curved), last + straight]
        lows, highs = np.array([domain.interior for domain in space.domains]).T[..., None, None]
        points = np.stack(guesses, axis=1)
        return np.where((points >= lows) & (points <= highs), points, last[:, None])


def likeliest(objective: Objective, points: Floats) -> tuple[Floats, Floats]:
    """The best of K points for each search, from (p, K, B), and its value."""
    values = objective.values(points)
    values[values == np.inf] = -np.inf
    best, each = values.argmax(axis=0), np.arange(values.shape[1])
    return points[:, best, each], values[best, each]


def weakest_direction(objective: Objective, theta: Floats) -> Floats:
    """The free direction with the least curvature, (p, B), as a step of one standard error."""
    _, score, hessian = objective.derivatives(theta)
    information, size = -hessian, len(theta)
    information[range(size), range(size)] -= objective.space.bends(theta, score)
    curvatures, vectors = eigenvectors(information)
    is_free = (vectors**2 * objective.free[:, None]).sum(axis=0) > 0.5
    weakest = np.where(is_free, np.abs(curvatures), np.inf).argmin(axis=0)
    each = np.arange(len(weakest))
    length = np.maximum(np.abs(curvatures[weakest, each]), _LEAST_CURVATURE) ** -0.5
    direction: Floats = vectors[:, weakest, each] * objective.free * length
    return direction
