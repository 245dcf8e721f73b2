"""A search without derivatives, for maxima at kinks and on the ends of a support.

It is an evolution strategy: a normal cloud of trial points moves toward its best members, and takes
on their shape. So it flattens against an end at any slope, and can still move along it. Every
search uses the same fixed draws, so that its result depends on its own sample alone.
"""

from functools import cache, lru_cache

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.inference.algebra import diagonal_matrices
from mlesim.inference.objective import Objective
from mlesim.inference.optimize.optimizer_state import OptimizerState, Stop
from mlesim.inference.optimize.singularities import approaches_pole

#: The cloud has settled when its best quarter differ by less than this, or than their rounding.
SETTLED = 1e-10
#: A settled cloud spreads over 1e-5 standard errors, so this means one of over 100 free units.
LEVEL_SPREAD = 1e-3
#: A parameter has run off if it has moved by this many factors of e, for a gain of a thousand times
#: what is left.
_LONG_WAY, _REAL_RISE = 5.0, 1000 * SETTLED
# These three were tuned on quadratics of 2 to 10 parameters under flat and curved constraints.
# Faster rates collapse the cloud short of the maximum.
_SHAPE_RATE, _SIZE_RATE, _PATH_RATE = 0.25, 0.3, 0.3
#: The cloud grows by at most exp(2 * _SIZE_RATE) in a generation.
_LONGEST_PATH = 3.0
#: A cloud would follow a pole for hundreds of generations, so it is looked for after these.
_POLE_CHECKS = (12, 32, 128)
#: Sets of draws, which are used in turn.
_DRAWS = 61
#: Distances at which a possible point is sought, from well within a standard error to far away.
_REPAIR_RADII = 4.0 ** np.arange(-6, 3)


def direct_search(objective: Objective, theta: Floats, value: Floats) -> OptimizerState:
    """Climb from `theta`. The searches stop as LEVEL, UNFINISHED or UNBOUNDED."""
    (size, count), space = theta.shape, objective.space
    weights = _rank_weights(size)
    done = OptimizerState.beginning(theta)
    best, best_value = done.theta, done.value
    best_value[:] = value
    active, centre, path = np.arange(count), theta, np.zeros((count, size, 1))
    # About a standard error. The cloud's axes are the columns of `shape`, (B, p, p).
    first = objective.free / np.sqrt(objective.likelihood.total + 100)
    shape = np.ascontiguousarray(diagonal_matrices(first).transpose(2, 0, 1))
    # A flat end takes about 25 generations for each parameter, and a curved one up to 100.
    for generation in range(100 + 100 * min(size, 12)):
        z = _draws(size, generation % _DRAWS)
        points = objective.space.moves(centre, (shape @ z.T).transpose(1, 2, 0))
        values = objective.values(points).T
        order = np.argsort(-values, axis=1, kind="stable")
        each, top = np.arange(len(active)), order[:, 0]
        highest, quartile = values[each, top], values[each, order[:, len(z) // 4]]
        better = np.flatnonzero(highest > best_value[active])
        best[:, active[better]] = points[:, top[better], better]
        best_value[active[better]] = highest[better]

        shares = _shares(weights, order, values > -np.inf)[:, None]
        shift = (shares @ z).transpose(0, 2, 1)
        centre = objective.space.move(centre, (shape @ shift)[..., 0].T)
        # Shifts that keep to one direction make the cloud grow, and those that cancel shrink it.
        path = (1 - _PATH_RATE) * path + shift * np.sqrt(
            _PATH_RATE * (2 - _PATH_RATE) / (weights @ weights)
        )
        length = np.sqrt(sum(path[:, j] ** 2 for j in range(size)) / size)[..., None]
        stretch = (z.T * shares) @ z - np.eye(size)
        shape = shape + _SHAPE_RATE * (shape @ stretch)
        shape *= np.exp(_SIZE_RATE * (np.minimum(length, _LONGEST_PATH) - 1))

        widths = np.abs(shape).max(axis=2).T
        tolerance = SETTLED + 64 * np.spacing(np.abs(highest))
        unresolved = (widths <= objective.space.resolution(centre)).all(axis=0)
        settled = (highest - quartile < tolerance) | unresolved
        done.spread[:, active], done.stop[active[settled]] = widths, Stop.LEVEL
        if generation in _POLE_CHECKS:
            pole = approaches_pole(objective, best[:, active], best_value[active])
            done.stop[active[pole]] = Stop.UNBOUNDED
        going = np.flatnonzero((done.stop[active] == Stop.UNFINISHED) & (highest < np.inf))
        if len(going) < len(active):
            active, centre, objective = active[going], centre[:, going], objective.take(going)
            shape, path = shape[going], path[going]
        if not len(active):
            break
    done.shortfall[done.at_rest] = 10 * SETTLED
    # If it rose a long way in each parameter that is now level, those are running off.
    travel, level = space.travel(theta, best), done.spread > LEVEL_SPREAD
    ran = ((np.abs(travel) > _LONG_WAY) & space.bounded) | ~level
    rose = done.at_rest & ran.all(axis=0) & (best_value > value + _REAL_RISE)
    done.heading = np.where(level & rose, np.sign(travel), 0)
    return done


def made_possible(objective: Objective, theta: Floats) -> Floats:
    """Where the sample is impossible at `theta`, a nearby point at which it is not, if any."""
    theta, z = theta.copy(), _draws(len(theta), 0).T
    steps = np.hstack([np.eye(len(theta)), -np.eye(len(theta)), z])[..., None]
    lost = np.flatnonzero(objective.value(theta) == -np.inf)
    for radius in _REPAIR_RADII:
        if not len(lost):
            break
        part = objective.take(lost)
        points = part.space.moves(theta[:, lost], radius * steps * part.free[:, None])
        values = part.values(points)
        found = np.flatnonzero(values.max(axis=0) > -np.inf)
        theta[:, lost[found]] = points[:, values.argmax(axis=0)[found], found]
        lost = np.delete(lost, found)
    return theta


def _shares(weights: Floats, order: np.typing.NDArray[np.intp], possible: Bools) -> Floats:
    """Each point's weight by its rank. Impossible points tie for the last ranks."""
    shares = np.empty(order.shape)
    np.put_along_axis(shares, order, weights[None], axis=1)
    count = possible.sum(axis=1, keepdims=True)
    left_over = 1 - np.cumsum(np.append(0, weights))[count]
    return np.where(possible, shares, left_over / np.maximum(len(weights) - count, 1))


def _population(size: int) -> int:
    return 8 * size + 8


@cache
def _rank_weights(size: int) -> Floats:
    ranks = np.arange(1, _population(size) + 1)
    weights: Floats = np.maximum(np.log((len(ranks) / 4 + 0.5) / ranks), 0)
    return weights / float(weights.sum())


@lru_cache(maxsize=16 * _DRAWS)
def _draws(size: int, index: int) -> Floats:
    """Normal draws, (population, p), with a mean of exactly 0 and a covariance of exactly 1."""
    z = np.random.default_rng(index).normal(size=(_population(size), size))
    whitened: Floats = np.linalg.qr(z - z.mean(axis=0))[0] * np.sqrt(len(z))
    return whitened
