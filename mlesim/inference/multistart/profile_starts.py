"""Starts for rival maxima that random starts seldom reach, found along profiles from a peak."""

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.inference.maxima.profile_walk import ProfileWalk
from mlesim.inference.objective import Objective
from mlesim.inference.optimize.newton import MOST_CORRECTIONS, newton
from mlesim.inference.optimize.optimizer_state import OptimizerState, Peaks, Stop

#: A profile that has fallen this far, which is 2.8 standard errors, seldom comes back.
_DEEPEST_VALLEY = 4.0
#: The first step is a standard error, but at most this much, so that no valley is stepped over.
_LONGEST_FIRST_STEP = 0.5
_MOST_STEPS = 8
#: A parameter that has run off has no standard error, and gets one beyond any that matters.
_UNKNOWN_SE = 1e30

#: The order statistics tried on each side of the best one so far.
_NEIGHBOURS = 12
#: In a larger sample, neighbouring kinks differ in log-likelihood by about 1 / n: too little.
_LARGEST_KINKED_SAMPLE = 20_000
#: A parameter this near an observation, in its own units, is on it.
_ON_OBSERVATION = 1e-6


def beyond_valleys(objective: Objective, peaks: Peaks, shapes: Bools) -> tuple[Floats, Ints]:
    """Where the profile of one of the `shapes`, (p, B), rises again, and from which peak.

    A limiting family is reached by a narrow ridge, along which the profile leads.
    """
    parameter, column = (np.tile(index, 2) for index in np.nonzero(shapes))
    side, each = np.repeat([-1.0, 1.0], len(column) // 2), np.arange(len(column))
    if not len(column):
        return peaks.point[:, column], column
    origin = OptimizerState.beginning(peaks.point[:, column])
    origin.value = objective.take(column).value(origin.theta)
    origin.stop[:], origin.shortfall[:] = Stop.LEVEL, 0
    covariance = peaks.covariance[:, parameter, column]
    se = np.nan_to_num(np.sqrt(covariance[parameter, each]), nan=_UNKNOWN_SE)
    direction = np.nan_to_num(covariance / se)
    direction[parameter, each] = se
    walk = ProfileWalk(
        objective.take(column),
        origin,
        side * direction,
        parameter,
        np.minimum(se, _LONGEST_FIRST_STEP),
    )
    rises = np.zeros(len(column), dtype=bool)
    # A parameter that has run off already is walked back only.
    active = np.flatnonzero(np.sign(peaks.theta - peaks.point)[parameter, column] != side)
    for _ in range(_MOST_STEPS):
        if not len(active):
            break
        gain = walk.advance(active)
        rises[active[gain > 0]] = True
        deep = walk.path.value[-1] < origin.value - _DEEPEST_VALLEY
        active = active[~(rises | deep | walk.exhausted)[active]]
    return walk.path.theta[-1][:, rises], column[rises]


def on_other_kinks(objective: Objective, peaks: Peaks, data: Floats) -> tuple[Floats, Ints]:
    """For peaks with a parameter on an observation: the best other observation to put it on.

    Such a likelihood has a kink at every observation, and a local maximum at many. `data` has a
    row for each peak.
    """
    n = data.shape[1]
    parameter, column = np.nonzero(peaks.nonsmooth & (n <= _LARGEST_KINKED_SAMPLE))
    ordered = np.sort(data[column])
    gaps = np.abs(ordered - peaks.point[parameter, column, None])
    kept = gaps.min(axis=1) < _ON_OBSERVATION * peaks.units[parameter, column]
    parameter, column, ordered = parameter[kept], column[kept], ordered[kept]
    rank, theta = gaps[kept].argmin(axis=1), peaks.point[:, column]
    offsets = np.arange(-_NEIGHBOURS, _NEIGHBOURS + 1)
    each = np.repeat(np.arange(len(column)), len(offsets))
    held = np.arange(len(theta))[:, None] == parameter[each]
    part = objective.take(column[each]).holding(held)
    # The first pass spans a few standard errors, of about sqrt(n) ranks each, and the last has
    # every rank.
    stride = int(np.ceil(np.sqrt(n) / 4))
    while stride and len(column):
        ranks = np.clip(rank[:, None] + stride * offsets, 0, n - 1)
        start = np.where(held, np.take_along_axis(ordered, ranks, axis=1).ravel(), theta[:, each])
        climbs = newton(part, part.space.inside(start), MOST_CORRECTIONS)
        values = np.where(climbs.stop == Stop.UNBOUNDED, -np.inf, climbs.value)
        best = np.arange(len(column)) * len(offsets) + values.reshape(ranks.shape).argmax(axis=1)
        rank, theta = ranks.ravel()[best], climbs.theta[:, best]
        stride = 0 if stride == 1 else int(np.ceil(stride / 4))
    higher = objective.take(column).value(theta) > peaks.value[column] + _ON_OBSERVATION
    return theta[:, higher], column[higher]
