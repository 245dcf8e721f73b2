"""A batched Nelder-Mead search, for maxima at kinks, jumps and the ends of a support."""

from collections.abc import Callable

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.fitting.coordinates import Coordinates
from mlesim.fitting.surroundings import Surroundings
from mlesim.models import Likelihood

#: A simplex can flatten and stop short, so it begins again at these sizes until nothing is gained.
_SIZES = (0.2, -0.05, 0.01, -0.2, 1e-3, -1e-2, 0.05, -1e-4)


def simplex(
    likelihood: Likelihood, theta: Floats, value: Floats, rows: Ints, space: Coordinates
) -> tuple[Floats, Floats, Bools]:
    """The best points found, their values, and whether a fresh start no longer improved them."""
    theta, value, pending = theta.copy(), value.copy(), np.arange(len(rows))
    at_rest = np.zeros(len(rows), dtype=bool)
    for attempt, size in enumerate(_SIZES):
        search = likelihood, rows[pending], space.take(pending)
        found, height, closed = _descend(*search, theta[:, pending], value[pending], size)
        found, height = _slide(*search, found, height)
        at_rest[pending] = (height - value[pending] <= 100 * _tolerance(height)) & (attempt > 0)
        theta[:, pending], value[pending] = found, height
        if not (likelihood.rough or closed.all()):
            # Away from a wall, one that never closes is on a ridge that Newton could not finish.
            closed |= Surroundings(likelihood, found, height, *search[1:]).walls().any(axis=0)
        pending = pending[~at_rest[pending] & np.isfinite(height) & (closed | likelihood.rough)]
        if not len(pending):
            break
    return theta, value, at_rest


def _slide(
    likelihood: Likelihood, rows: Ints, space: Coordinates, theta: Floats, value: Floats
) -> tuple[Floats, Floats]:
    """Improve one parameter at a time, each with its own step.

    Against a wall a simplex shrinks in every direction, and can no longer move along it.
    """
    for j in range(len(theta)):
        active, step = np.arange(len(rows)), np.full(len(rows), 1e-5)
        for _ in range(200):
            trial = space.take(active).along(j, theta[:, active], step)
            found = likelihood.value(trial, rows[active])
            gain = found - value[active]
            better = gain > 0
            theta[:, active[better]], value[active[better]] = trial[:, better], found[better]
            going = (np.abs(gain) > _tolerance(value[active]) / 100) & (found < np.inf)
            active, step = active[going], np.where(better, 2 * step, -step / 2)[going]
            if not len(active):
                break
    return theta, value


def _tolerance(value: Floats) -> Floats:
    return 1e-10 + 1e-14 * np.abs(value)


def _descend(
    likelihood: Likelihood,
    rows: Ints,
    space: Coordinates,
    origin: Floats,
    origin_value: Floats,
    size: float,
) -> tuple[Floats, Floats, Bools]:
    """One run, and whether it closed in time.

    Points are steps from `origin`, held as (search, vertex, coordinate).
    """

    def evaluate(steps: Floats, index: Ints) -> Floats:
        return likelihood.value(space.take(index).move(origin[:, index], steps), rows[index])

    active, dimensions = np.arange(len(rows)), len(origin)
    points = np.tile(size * np.eye(dimensions + 1, dimensions, k=-1), (len(active), 1, 1))
    values = np.column_stack([origin_value, _at_vertices(evaluate, points[:, 1:], active)])
    best_point, best_value = np.empty((len(active), dimensions)), np.empty(len(active))
    for left in reversed(range(60 * dimensions + 40 * dimensions**2)):
        order = np.argsort(-values, axis=1, kind="stable")
        each = np.arange(len(active))[:, None]
        points, values = points[each, order], values[each, order]
        going = values[:, 0] - values[:, -1] > _tolerance(values[:, 0])
        going &= np.abs(points[:, -1] - points[:, 0]).max(axis=1) > 1e-15
        if not (left and going.all()):
            best_point[active], best_value[active] = points[:, 0], values[:, 0]
            active, points, values = active[going], points[going], values[going]
            if not (left and len(active)):
                break
        _replace_worst(evaluate, points, values, active)
    best = np.where(best_value > origin_value, space.move(origin, best_point.T), origin)
    return best, best_value, ~np.isin(np.arange(len(rows)), active)


def _at_vertices(evaluate: Callable[[Floats, Ints], Floats], points: Floats, index: Ints) -> Floats:
    flat = points.reshape(-1, points.shape[2]).T
    return evaluate(flat, np.repeat(index, points.shape[1])).reshape(points.shape[:2])


def _replace_worst(
    evaluate: Callable[[Floats, Ints], Floats], points: Floats, values: Floats, index: Ints
) -> None:
    """One Nelder-Mead move, in place, on simplices sorted from best to worst."""
    centre = sum(points[:, k] for k in range(points.shape[2])) / points.shape[2]
    away = centre - points[:, -1]
    point = centre + away
    value = evaluate(point.T, index)
    expand, contract = value > values[:, 0], value <= values[:, -2]
    again = np.flatnonzero(expand | contract)
    factor = np.where(expand, 2.0, np.where(value > values[:, -1], 0.5, -0.5))[again]
    second_point = centre[again] + factor[:, None] * away[again]
    second = evaluate(second_point.T, index[again])
    better = second > value[again]
    point[again[better]], value[again[better]] = second_point[better], second[better]

    improved = value > values[:, -1]
    points[improved, -1], values[improved, -1] = point[improved], value[improved]
    if not improved.all():
        points[~improved, 1:] = (points[~improved, 1:] + points[~improved, :1]) / 2
        values[~improved, 1:] = _at_vertices(evaluate, points[~improved, 1:], index[~improved])
