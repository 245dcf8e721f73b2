"""A first approach to a maximum by Newton's steps in the parameters themselves.

A recursion is close to linear in its coefficients, so that its ridges are straight in them and
curved in the free coordinates. A GARCH climb takes 8 passes this way, and otherwise 13 or up to 80.
"""

import numpy as np

from mlesim.arrays import Floats
from mlesim.inference.algebra import newton_step
from mlesim.inference.objective import Objective

#: Within a third of a standard error of the top, any coordinates are straight enough.
_NEAR_TOP = 0.1
#: In free units, the longest step. It may also go only this share of the way to an edge.
_RADIUS, _TOWARD_EDGE = 4.0, 0.75
#: A step that would break a joint constraint is shortened by this factor, up to so many times.
_SHORTENING, _MOST_SHORTENINGS = 0.7, 6


def approach(objective: Objective, start: Floats, steps: int) -> tuple[Floats, Floats]:
    """Points nearer the maxima above `start`, and the highest value seen on the way to each."""
    theta, move = start.copy(), np.zeros_like(start)
    value, active = np.full(start.shape[1], -np.inf), np.arange(start.shape[1])
    for _ in range(steps):
        part, trial = objective.take(active), theta[:, active] + move[:, active]
        reached, score, hessian = part.derivatives(trial)
        newton = newton_step(score, -hessian, np.full(len(active), _RADIUS))
        step = _short_of_edges(part, trial, newton.step * part.space.units(trial))
        rose = (reached > value[active]) & np.isfinite(reached + step.sum(axis=0))
        move[:, active] = np.where(rose, step, move[:, active] / 3)
        theta[:, active[rose]], value[active[rose]] = trial[:, rose], reached[rose]
        near = rose & newton.concave & (newton.decrement < _NEAR_TOP)
        last = near & part.space.is_in_range(trial + step)
        theta[:, active[last]] += step[:, last]
        if not len(active := active[~near & (value[active] > -np.inf)]):
            break
    return theta, value


def _short_of_edges(objective: Objective, theta: Floats, step: Floats) -> Floats:
    """`step`, shortened in place."""
    low, high = (objective.space.on_edges(theta, np.full(theta.shape, side)) for side in (-1, 1))
    room = _TOWARD_EDGE * np.where(step > 0, high - theta, theta - low)
    step /= np.maximum(1, (np.abs(step) / room).max(axis=0))
    if (region := objective.likelihood.region) is None:
        return step
    for _ in range(_MOST_SHORTENINGS):
        if not (outside := ~region.contains(theta + step / _TOWARD_EDGE)).any():
            return step
        step[:, outside] *= _SHORTENING
    return np.where(region.contains(theta + step), step, 0)
