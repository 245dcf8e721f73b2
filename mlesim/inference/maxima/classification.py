"""What a point is: an attained maximum, a limit, or on the way to an unbounded likelihood.

Where a local search leaves that open, the point is pushed both ways along its weakest direction,
with the other parameters maximised again. `fit`, profile intervals and the checks all rely on this.
"""

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.inference.covariance import irregular_covariance
from mlesim.inference.maxima.weakest_direction import Course, push
from mlesim.inference.objective import Objective
from mlesim.inference.optimize.ascent import ascend, ascend_directly
from mlesim.inference.optimize.direct_search import LEVEL_SPREAD
from mlesim.inference.optimize.newton import MOST_CORRECTIONS, newton
from mlesim.inference.optimize.optimizer_state import Kind, OptimizerState, Peaks, Stop
from mlesim.inference.optimize.singularities import is_on_sloping_end, sides_beyond_support
from mlesim.inference.optimize.step_control import COLLAPSED_STEP

#: Limits within limits, and peaks found on the way, each take a round.
_MOST_ROUNDS = 8
#: Newton's steps toward a limit are 1 / rate long, and the rate is seldom over 2.
_SHORTEST_RUN = 0.25


def classify(objective: Objective, climbs: OptimizerState, wanted: Bools | None = None) -> Peaks:
    """The ends of these searches. Undecided ones that are not `wanted` stay unknown."""
    peaks = Peaks.at(climbs, objective.space.units(climbs.theta))
    irregular = climbs.undecided | climbs.nonsmooth.any(axis=0)
    if wanted is not None:
        irregular &= wanted | ~climbs.undecided
    if irregular.any():
        peaks.put(irregular, _classify(objective.take(irregular), climbs.take(irregular)))
    return peaks


def _classify(objective: Objective, climbs: OptimizerState) -> Peaks:
    ascend_directly(objective, climbs)
    doubtful, exact = climbs.undecided, _ExactLimits(objective)
    edge = exact.signs(climbs, doubtful & climbs.at_rest)
    again = np.asarray(edge.any(axis=0))
    straight, heading = _straight_limits(objective, climbs, ~again)
    # Pushed parameters are held from then on. Those without a curvature are also `known`.
    pushed, edge, remainder = (edge != 0) | straight, edge + heading, np.zeros(len(again))
    known, pending = pushed.copy(), np.flatnonzero(climbs.undecided)
    undetermined = np.zeros_like(known)
    for _ in range(_MOST_ROUNDS):
        if len(moved := np.flatnonzero(again)):
            part = objective.holding(pushed).take(moved)
            climbs.put(moved, ascend(part, climbs.theta[:, moved]))
        searched = climbs.spread.max(axis=0)
        examined = pushed.any(axis=0) & climbs.at_rest & (searched > 0) & (searched < LEVEL_SPREAD)
        has_free = (objective.free & ~pushed).any(axis=0)
        pending = pending[(climbs.undecided & has_free & ~examined)[pending]]
        if not len(pending):
            break
        found = push(objective.holding(pushed).take(pending), climbs.take(pending))
        climbs.theta[:, pending] = found.theta
        climbs.value[pending] = objective.take(pending).value(found.theta)
        pushed[:, pending] |= found.walked & (found.course != Course.PEAK_AHEAD)
        known[:, pending] |= found.walked & np.isin(found.course, (Course.FLAT, Course.LIMIT))
        edge[:, pending] = np.where(edge[:, pending] != 0, edge[:, pending], found.edge)
        remainder[pending] += found.remainder
        undetermined[:, pending] |= found.undetermined
        climbs.stop[pending[found.course == Course.UNBOUNDED]] = Stop.UNBOUNDED
        climbs.stop[pending[found.course == Course.UNKNOWN]] = Stop.UNFINISHED
        # After a direct search, profiles that fall both ways have confirmed the point as it is.
        confirmed = (found.course == Course.FALLS) & (climbs.at_rest & (searched > 0))[pending]
        again = np.zeros_like(again)
        again[pending[(found.course <= Course.LIMIT) & ~confirmed]] = True
        pending = pending[found.course <= Course.LIMIT]
    # Far along the way to one limit, floating point may not let another be followed.
    climbs.stop[edge.any(axis=0) & climbs.undecided] = Stop.LEVEL
    signs = exact.signs(climbs, doubtful & (climbs.undecided | edge.any(axis=0)))
    separated = signs.any(axis=0)
    climbs.stop[separated] = Stop.LEVEL
    edge = np.where(separated & ~objective.space.bounded, signs, edge)
    peaks = on_edges(objective.holding(known), climbs, edge, remainder)
    peaks.covariance[undetermined | undetermined[:, None]] = np.nan
    lost = (edge != 0) | (edge != 0)[:, None]
    peaks.covariance[..., separated] = np.where(lost, np.nan, exact.covariance)[..., separated]
    return peaks


class _ExactLimits:
    """What the model's own test, if it has one, says runs off, and the covariance of the rest."""

    def __init__(self, objective: Objective) -> None:
        self._objective, (size, count) = objective, objective.space.lengths.shape
        self._signs, self.covariance = np.zeros((size, count)), np.full((size, size, count), np.nan)

    def signs(self, climbs: OptimizerState, wanted: Bools) -> Floats:
        objective, which = self._objective, np.flatnonzero(wanted & ~self._signs.any(axis=0))
        if objective.held is None and len(which):
            theta = climbs.theta[:, which]
            units = objective.space.take(which).units(theta)
            if found := objective.likelihood.limits(theta, units, objective.rows[which]):
                self._signs[:, which], self.covariance[..., which] = found
        return self._signs.copy()


def _straight_limits(
    objective: Objective, climbs: OptimizerState, wanted: Bools
) -> tuple[Bools, Floats]:
    """Where a search has made the push itself: the parameters that lead, and what runs off.

    A direct search says so itself. Newton's method has, if its steps kept their length on level,
    concave ground, and the other parameters are well determined.
    """
    leads, edge = np.zeros(climbs.theta.shape, dtype=bool), np.zeros_like(climbs.theta)
    steps = np.abs(climbs.heading)
    searched = wanted & climbs.spread.any(axis=0) & steps.any(axis=0)
    leads[:, searched], edge[:, searched] = steps[:, searched] > 0, climbs.heading[:, searched]
    climbs.spread[leads], wanted = 0, wanted & ~searched
    which = np.flatnonzero(
        wanted & (steps.max(axis=0) > _SHORTEST_RUN) & objective.likelihood.analytic
    )
    if len(which):
        longest = np.arange(len(steps))[:, None] == steps[:, which].argmax(axis=0)
        part = objective.take(which).holding(longest | climbs.nonsmooth[:, which])
        clear = newton(part, climbs.theta[:, which], MOST_CORRECTIONS).stop == Stop.CONVERGED
        which, runs = which[clear], steps > COLLAPSED_STEP
        leads[:, which] = longest[:, clear]
        edge[:, which] = (runs * np.sign(climbs.heading))[:, which]
        climbs.stop[which] = Stop.CONVERGED
    return leads, edge


def on_edges(
    objective: Objective, climbs: OptimizerState, edge: Floats, remainder: Floats
) -> Peaks:
    """The results of finished searches, given which parameters run off to which edge."""
    peaks = Peaks.at(climbs, objective.space.units(climbs.theta))
    peaks.covariance[:] = np.nan
    if not len(found := np.flatnonzero(climbs.at_rest)):
        return peaks
    part, point, edge = objective.take(found), climbs.theta[:, found], edge[:, found]
    theta, value = part.space.on_edges(point, edge), (climbs.value + remainder)[found]
    at_edge = edge.any(axis=0)
    pairs = zip(part.space.domains, theta, strict=True)
    attained = np.all([domain.contains(values) for domain, values in pairs], axis=0)
    if len(closed := np.flatnonzero(at_edge & attained)):
        exact = part.take(closed).value(theta[:, closed])
        attained[closed] = np.abs(exact - value[closed]) < objective.most_rounding
        value[closed] = np.where(attained[closed], exact, value[closed])

    sloping, is_edge = _on_sloping_ends(part, point, climbs.nonsmooth[:, found])
    covariance = irregular_covariance(part, point, at_edge & ~attained)
    lost = (edge != 0) | sloping
    peaks.theta[:, found], peaks.value[found] = theta, value
    peaks.kind[found] = np.where(attained | ~at_edge, Kind.ATTAINED, Kind.LIMIT)
    peaks.on_boundary[found] = at_edge | is_edge
    peaks.covariance[..., found] = np.where(lost | lost[:, None], np.nan, covariance)
    return peaks


def _on_sloping_ends(objective: Objective, theta: Floats, nonsmooth: Bools) -> tuple[Bools, Bools]:
    """Which points have parameters that meet an end together, and for which of those it is an edge.

    An end of the support shuts out some observations. An edge of the parameters shuts out all.
    """
    sloping, is_edge = np.zeros((2, theta.shape[1]), dtype=bool)
    if len(which := np.flatnonzero(nonsmooth.sum(axis=0) > 1)):
        part, theta = objective.take(which), theta[:, which]
        steps = sides_beyond_support(part, theta)
        sloping[which] = is_on_sloping_end(part, theta, steps)
        beyond = part.space.move(theta, steps)
        is_edge[which] = sloping[which] & ~part.likelihood.is_past_support(beyond, part.rows)
    return sloping, is_edge
