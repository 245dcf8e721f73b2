"""A batched Nelder-Mead search, for maxima at kinks, jumps and the ends of a support."""

from collections.abc import Callable

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.fitting.coordinates import Coordinates
from mlesim.models import Likelihood

#: A simplex can flatten and stop short, so it begins again at these sizes until nothing is gained.
_SIZES = (0.2, -0.05, 0.01, -0.2, 1e-3, -1e-5)


def simplex(
    likelihood: Likelihood, theta: Floats, value: Floats, rows: Ints, space: Coordinates
) -> tuple[Floats, Floats, Bools]:
    """The best points found, their values, and whether a fresh start no longer improved them."""
    theta, value, pending = theta.copy(), value.copy(), np.arange(len(rows))
    for attempt, size in enumerate(_SIZES):
        base, chosen, here = theta[:, pending], rows[pending], space.take(pending)

        def evaluate(steps: Floats, index: Ints, base=base, chosen=chosen, here=here) -> Floats:
            return likelihood.value(here.take(index).move(base[:, index], steps), chosen[index])

        steps, found = _descend(evaluate, value[pending], len(theta), size)
        gain = found - value[pending]
        better = gain > 0
        theta[:, pending[better]] = here.move(base, steps)[:, better]
        value[pending[better]] = found[better]
        pending = pending[np.isfinite(found) & ((gain > 100 * _tolerance(found)) | (attempt == 0))]
        if not len(pending):
            break
    return theta, value, ~np.isin(np.arange(len(rows)), pending)


def _tolerance(value: Floats) -> Floats:
    return 1e-10 + 1e-14 * np.abs(value)


def _descend(
    evaluate: Callable[[Floats, Ints], Floats], origin_value: Floats, dimensions: int, size: float
) -> tuple[Floats, Floats]:
    """One run from a simplex at the origin. Points are held as (search, vertex, coordinate)."""
    active = np.arange(len(origin_value))
    points = np.tile(size * np.eye(dimensions + 1, dimensions, k=-1), (len(active), 1, 1))
    values = np.column_stack([origin_value, _at_vertices(evaluate, points[:, 1:], active)])
    best_point, best_value = np.empty((len(active), dimensions)), np.empty(len(active))
    for left in reversed(range(300 * dimensions)):
        order = np.argsort(-values, axis=1, kind="stable")
        each = np.arange(len(active))[:, None]
        points, values = points[each, order], values[each, order]
        going = values[:, 0] - values[:, -1] > _tolerance(values[:, 0])
        going &= (np.abs(points[:, -1] - points[:, 0]).max(axis=1) > 1e-15) & bool(left)
        if not going.all():
            best_point[active], best_value[active] = points[:, 0], values[:, 0]
            active, points, values = active[going], points[going], values[going]
            if not len(active):
                break
        _replace_worst(evaluate, points, values, active)
    return best_point.T, best_value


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
