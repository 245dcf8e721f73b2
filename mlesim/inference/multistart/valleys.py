"""A search for signs of another peak that takes a few dozen values, where climbs are too dear."""

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.inference.algebra import eigenvectors, inverse, sandwich
from mlesim.inference.multistart.multimodality import DISTINCT
from mlesim.inference.multistart.rival_search import MOST_VARIED, values_at
from mlesim.inference.multistart.varied_starts import VariedStarts
from mlesim.inference.objective import Objective
from mlesim.inference.optimize.optimizer_state import Peaks

#: For each parameter, the starts from which the way to the top is tested.
_STARTS = 10
#: A slice has the values of this many starts, and points at these distances, in standard errors.
_SLICE_STARTS = 10
_DISTANCES = np.array([-12, -6, -3, 3, 6, 12.0])
#: A straight line soon leaves a curved ridge, so its points are nearer. The last should be 18 down.
_RIDGE_DISTANCES = np.array([-6, -4, -2.5, -1.5, 1.5, 2.5, 4, 6])
#: A point less than this below the top lies within the usual 95% interval.
_PLAUSIBLE = 2.0
#: A fall that is under this share of the depth below the top may be rounding error.
_ROUNDING = 1e-6


def has_valleys(objective: Objective, peaks: Peaks, starts: VariedStarts) -> Bools:
    """Whether the likelihood fails to rise steadily to each peak, along slices or from afar."""
    count = max(_STARTS * min(len(peaks.point), MOST_VARIED), _SLICE_STARTS)
    scattered, exchanged = (
        np.where(objective.free[..., None], points, peaks.point[..., None])
        for points in (starts.scattered(objective.rows, count), starts.exchanged(peaks.point))
    )
    found = _along_axes(objective, peaks, scattered[..., :_SLICE_STARTS])
    found |= _along_ridge(objective, peaks) | _is_too_high(objective, peaks, exchanged)
    rest = np.flatnonzero(~found)
    varied = np.concatenate([scattered, exchanged], axis=2)[:, rest]
    found[rest] = _from_starts(objective.take(rest), peaks.take(rest), varied)
    return found


def _along_axes(objective: Objective, peaks: Peaks, starts: Floats) -> Bools:
    """With the others held, a parameter of a regular model has a single peak."""
    top, found = peaks.point, np.zeros(len(peaks.value), dtype=bool)
    se = np.nan_to_num(np.sqrt(np.diagonal(peaks.covariance).T), nan=1.0)
    near = objective.space.moves(top, _DISTANCES[:, None] * se[:, None]).transpose(0, 2, 1)
    for j in np.flatnonzero(objective.free.any(axis=1)):
        points = np.repeat(top[..., None], starts.shape[2] + near.shape[2], axis=2)
        points[j] = np.sort(np.hstack([starts[j], near[j]]))
        depth = peaks.value[:, None] - values_at(objective.likelihood, points, objective.rows)
        found |= _rises_again(depth, points[j] - top[j, :, None]) & objective.free[j]
    return found


def _along_ridge(objective: Objective, peaks: Peaks) -> Bools:
    """The same along the direction that the data determine least, where it must also fall."""
    variances, axes = eigenvectors(peaks.covariance * objective.free * objective.free[:, None])
    steps = _RIDGE_DISTANCES[:, None] * axes[:, :1] * np.sqrt(variances[0])
    depth = (peaks.value - objective.values(objective.space.moves(peaks.point, steps))).T
    is_level = (depth[:, [0, -1]] < _PLAUSIBLE).any(axis=1)
    return np.asarray((is_level | _rises_again(depth, _RIDGE_DISTANCES)) & (variances[0] > 0))


def _is_too_high(objective: Objective, peaks: Peaks, points: Floats) -> Bools:
    """Whether some point is only half as deep as the peak's curvature says, and may have a peak."""
    information, found = inverse(peaks.covariance)[0], np.zeros(len(peaks.value), dtype=bool)
    for point in points.transpose(2, 0, 1):
        step, depth = (
            objective.space.travel(peaks.point, point),
            peaks.value - objective.value(point),
        )
        foretold = sandwich(step[None], information)[0, 0] / 2
        found |= (depth < 2 * _PLAUSIBLE) & (depth < foretold / 2 - DISTINCT)
    return found


def _rises_again(depth: Floats, places: Floats) -> Bools:
    """For each row of depths below the top, at rising `places`, with the top at 0."""
    outward = np.stack([np.where(places > 0, depth, 0), np.where(places < 0, depth, 0)[:, ::-1]])
    deepest = np.maximum.accumulate(np.maximum(outward, 0), axis=2)
    return np.asarray(_is_above(outward, deepest).any(axis=(0, 2)))


def _from_starts(objective: Objective, peaks: Peaks, starts: Floats) -> Bools:
    """Whether some start has no way to the top that is higher in its middle.

    A straight way may cut across a curved ridge, so ways that move one parameter first count too.
    """
    size, rows, count = starts.shape
    each = np.repeat(np.arange(rows), count)
    objective, top, highest = objective.take(each), peaks.point[:, each], peaks.value[each]
    start = starts.reshape(size, -1)
    depth = highest - objective.value(start)
    step = objective.space.travel(start, top) / 2
    higher, blocked = _is_above(depth, 0.0), np.flatnonzero(depth < np.inf)
    for moved in [np.ones((size, 1)), *np.eye(size)[: size * (size > 1), :, None]]:
        part = objective.take(blocked)
        halfway = part.space.move(start[:, blocked], moved * step[:, blocked])
        there = highest[blocked] - part.value(halfway)
        higher[blocked] |= _is_above(there, 0.0)
        blocked = blocked[_is_above(depth[blocked], there)]
    higher[blocked] = True
    return np.asarray(higher.reshape(rows, count).any(axis=1))


def _is_above(depth: Floats, other: Floats | float) -> Bools:
    return depth < other * (1 - _ROUNDING) - DISTINCT
