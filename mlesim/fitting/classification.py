"""What a point is: an attained maximum, a limit, or on the way to an unbounded likelihood.

Where a local search leaves that open, the point is pushed both ways along its weakest direction,
with the other parameters maximised again. `fit`, profile intervals and the checks all rely on this.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.fitting.ascent import ascend, ascend_directly
from mlesim.fitting.climbs import Batch, Climbs, Codes, Kind, Peaks, Stop
from mlesim.fitting.continuation import Path, Trend, weakest_direction
from mlesim.fitting.covariance import irregular_covariance
from mlesim.fitting.direct_search import LEVEL_SPREAD
from mlesim.fitting.newton import COLLAPSED_STEP, MOST_CORRECTIONS, newton
from mlesim.fitting.objective import MOST_ROUNDING, Objective
from mlesim.fitting.profile_walk import ProfileWalk
from mlesim.fitting.singularities import is_on_sloping_end, sides_beyond_support

#: A peak that a first step this short passes over is higher by under 1e-4 of the curvature.
_FIRST_STEP = 1 / 32
#: A profile that is level over a factor of e**2, and falls on the other side, is at its limit.
_LEVEL_DISTANCE = 2.0
#: One that is level both ways over a factor of e**60 does not depend on the parameter.
_FLAT_DISTANCE = 60.0
#: A profile that has gained less than this over a whole factor of e is close enough to its limit,
#: since the rest is extrapolated.
_LAST_GAIN = 1e-6
_MOST_STEPS = 30
#: Limits within limits, and peaks found on the way, each take a round.
_MOST_ROUNDS = 8
#: Limits are approached at rates of 1/2 or more in t. What fades more slowly than this goes on.
_SLOWEST_DECAY = -0.2
#: Newton's steps toward a limit are 1 / rate long, and the rate is seldom over 2.
_SHORTEST_RUN = 0.25
#: A parameter that runs off keeps at least this pace beside t; a Burr scale's is 1 / c.
_SLOWEST_RUN = 0.004
#: Or else it keeps pace with this power of t; the generalized gamma's shapes go about as t**0.8.
_SLOWEST_POWER = 0.2
#: An unbounded likelihood gains a multiple of t; a gain at a hundredth of that pace is a limit's.
_SLOWEST_DIVERGENCE = 0.01
#: A supremum further than this above the last point is too uncertain to report.
_LONGEST_EXTRAPOLATION = 1.0


class _Profile(IntEnum):
    """What the profile does along the weakest direction."""

    FALLS = 0
    FLAT = 1
    #: It rises to a higher peak.
    PEAK_AHEAD = 2
    LIMIT = 3
    UNBOUNDED = 4
    UNKNOWN = 5


@dataclass
class _Pushes(Batch):
    profile: Codes
    #: The highest point, and how far above it the supremum lies.
    theta: Floats
    remainder: Floats
    #: The parameter that was walked, and -1 or 1 for each that runs off to its low or high edge.
    walked: Bools
    edge: Floats
    #: The parameters that move along a flat direction.
    undetermined: Bools


def classify(objective: Objective, climbs: Climbs, wanted: Bools | None = None) -> Peaks:
    """The ends of these searches. Undecided ones that are not `wanted` stay unknown."""
    peaks = Peaks.at(climbs, objective.space.units(climbs.theta))
    irregular = climbs.undecided | climbs.nonsmooth.any(axis=0)
    if wanted is not None:
        irregular &= wanted | ~climbs.undecided
    if irregular.any():
        peaks.put(irregular, _classify(objective.take(irregular), climbs.take(irregular)))
    return peaks


def _classify(objective: Objective, climbs: Climbs) -> Peaks:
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
        found = _push(objective.holding(pushed).take(pending), climbs.take(pending))
        climbs.theta[:, pending] = found.theta
        climbs.value[pending] = objective.take(pending).value(found.theta)
        pushed[:, pending] |= found.walked & (found.profile != _Profile.PEAK_AHEAD)
        known[:, pending] |= found.walked & np.isin(found.profile, (_Profile.FLAT, _Profile.LIMIT))
        edge[:, pending] = np.where(edge[:, pending] != 0, edge[:, pending], found.edge)
        remainder[pending] += found.remainder
        undetermined[:, pending] |= found.undetermined
        climbs.stop[pending[found.profile == _Profile.UNBOUNDED]] = Stop.UNBOUNDED
        climbs.stop[pending[found.profile == _Profile.UNKNOWN]] = Stop.UNFINISHED
        # After a direct search, profiles that fall both ways have confirmed the point as it is.
        confirmed = (found.profile == _Profile.FALLS) & (climbs.at_rest & (searched > 0))[pending]
        again = np.zeros_like(again)
        again[pending[(found.profile <= _Profile.LIMIT) & ~confirmed]] = True
        pending = pending[found.profile <= _Profile.LIMIT]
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

    def signs(self, climbs: Climbs, wanted: Bools) -> Floats:
        objective, which = self._objective, np.flatnonzero(wanted & ~self._signs.any(axis=0))
        if objective.held is None and len(which):
            theta = climbs.theta[:, which]
            units = objective.space.take(which).units(theta)
            if found := objective.likelihood.limits(theta, units, objective.rows[which]):
                self._signs[:, which], self.covariance[..., which] = found
        return self._signs.copy()


def _straight_limits(objective: Objective, climbs: Climbs, wanted: Bools) -> tuple[Bools, Floats]:
    """Where a search has made the push itself: the parameters that lead, and what runs off.

    Newton's has if its steps kept their length on level, concave ground, and the rest is well determined.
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
        leads[:, which], edge[:, which] = (
            longest[:, clear],
            (runs * np.sign(climbs.heading))[:, which],
        )
        climbs.stop[which] = Stop.CONVERGED
    return leads, edge


def on_edges(objective: Objective, climbs: Climbs, edge: Floats, remainder: Floats) -> Peaks:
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


def _push(objective: Objective, climbs: Climbs) -> _Pushes:
    """Walk each point's profile both ways, until it falls, levels off, or cannot be followed."""
    size, count = climbs.theta.shape
    direction = weakest_direction(objective.holding(climbs.nonsmooth), climbs.theta)
    widest = np.arange(size)[:, None] == (climbs.spread + objective.free).argmax(axis=0)
    direction = np.where(climbs.spread.any(axis=0) | ~direction.any(axis=0), widest, direction)
    parameter = np.abs(direction).argmax(axis=0)
    walked = np.arange(size)[:, None] == parameter
    if len(rising := np.flatnonzero(~climbs.at_rest)):
        climbs.put(rising, ascend(objective.holding(walked).take(rising), climbs.theta[:, rising]))

    twice, other = np.tile(np.arange(count), 2), np.roll(np.arange(2 * count), count)
    walk = ProfileWalk(
        objective.take(twice),
        climbs.take(twice),
        np.hstack([direction, -direction]),
        parameter[twice],
        np.full(2 * count, _FIRST_STEP),
        (climbs.nonsmooth | (climbs.spread > 0))[:, twice].any(axis=0),
    )
    best, best_value = climbs.theta[:, twice], climbs.value[twice]
    rose, fell, level = np.zeros((3, 2 * count), dtype=bool)
    active = np.flatnonzero(climbs.undecided[twice] | climbs.at_rest[twice])
    for _ in range(_MOST_STEPS):
        if not len(active):
            break
        gain = walk.advance(active)
        higher = active[gain > 0]
        best[:, higher], best_value[higher] = (
            walk.path.theta[-1][:, higher],
            walk.path.value[-1, higher],
        )
        rose[higher], fell[active[gain < 0]] = True, True
        t = walk.path.t[-1]
        slowing = (
            gain
            < np.fmin(_LAST_GAIN * (t - walk.path.t[-2]), np.diff(walk.path.value, axis=0)[0])[
                active
            ]
        )
        level[active] = np.where(
            np.isnan(gain), level[active], (gain == 0) | ((gain > 0) & slowing)
        )
        enough = np.where(rose | fell[other] | rose[other], _LEVEL_DISTANCE, _FLAT_DISTANCE)
        # Where one side cannot be followed, the trend is read off the other, from three points.
        needed = (t[other] == 0) & ~fell[other] & np.isnan(walk.path.t[0]) & (t > 0)
        active = active[~((fell & ~needed) | (level & (t >= enough)) | walk.exhausted)[active]]

    is_near = ~rose & (walk.path.t[-1] < _LEVEL_DISTANCE) & climbs.at_rest[twice]
    fell |= walk.exhausted & walk.left_support & is_near  # A flat top ends with the support.
    # The side that matters is the higher one, or else one that has not fallen.
    rank = np.where(rose, best_value, -np.inf)
    second = np.where(rose[:count] | rose[count:], rank[count:] > rank[:count], fell[:count])
    side = np.arange(count) + count * second
    path = _with_earlier_points(walk.path.take(side), walk.path.take(other[side]))
    profile, remainder, edge = _trend_of(objective, path, walked, walk.side[side], level[side])
    obstacle = np.where(walk.exhausted & ~level, walk.obstacle, Stop.UNFINISHED)[side]
    profile[obstacle == Stop.UNBOUNDED] = _Profile.UNBOUNDED
    profile[(obstacle == Stop.BLOCKED) & rose[side]] = _Profile.PEAK_AHEAD
    unchanged = ~(rose[side] | fell[other[side]])
    profile[unchanged] = np.where(
        level[side] | level[other[side]], _Profile.FLAT, _Profile.UNKNOWN
    )[unchanged]
    profile[fell[side]] = np.where(rose[side], _Profile.PEAK_AHEAD, _Profile.FALLS)[fell[side]]
    profile[climbs.stop == Stop.UNBOUNDED] = _Profile.UNBOUNDED
    is_limit = profile == _Profile.LIMIT
    moved = np.abs(objective.space.travel(climbs.theta, path.theta[-1])) > _SLOWEST_RUN * path.t[-1]
    undetermined = (moved | walked) & (profile == _Profile.FLAT)
    remainder = np.where(is_limit, remainder, 0)
    return _Pushes(profile, best[:, side], remainder, walked, edge * is_limit, undetermined)


def _with_earlier_points(path: Path, behind: Path) -> Path:
    """`path`, or the walk the other way turned round where `path` never left its first point."""
    stuck = (path.t[-1] == 0) & (behind.t[0] == 0)
    turned = Path(
        -behind.t[::-1], behind.position[::-1], behind.theta[::-1], behind.value[::-1], path.tangent
    )
    path.put(stuck, turned.take(stuck))
    return path


def _trend_of(
    objective: Objective, path: Path, walked: Bools, side: Floats, level: Bools
) -> tuple[Codes, Floats, Floats]:
    """For profiles that do not fall: where they lead, what is left to gain, and what runs off."""
    steps, moves = np.diff(path.t, axis=0), path.moves(objective.space)
    gains = np.diff(path.value, axis=0)
    courses = Trend.of(steps[:, None], moves)
    # Where the walked parameter runs off very fast, the others go only as the log of its log.
    far = np.where(walked, np.abs(np.log(objective.space.units(path.theta[-1]))), 0).sum(axis=0)
    slowest_run = np.minimum(_SLOWEST_RUN, _SLOWEST_POWER / far)
    runs = (courses.rate > _SLOWEST_DECAY) & (np.abs(courses.slope) > slowest_run)
    runs &= (courses.monotone | np.isnan(steps[0])) & objective.free
    runs &= ~np.array([[domain.circular] for domain in objective.space.domains])
    edge = np.where(walked, side, np.where(runs, np.sign(moves[1]), 0))

    # The gap to the supremum is a power series in whichever parameter runs off most slowly.
    clocks = np.concatenate([steps[:, None], np.abs(moves)], axis=1)
    usable = np.vstack([np.ones((1, len(side)), dtype=bool), runs & objective.space.bounded])
    slowest = np.where(usable, clocks[1], np.inf).argmin(axis=0)
    trend = Trend.of(clocks[:, slowest, np.arange(len(side))], gains)
    # What rises by no more than rounding is level too.
    level = level | (np.abs(gains[1]) < MOST_ROUNDING * steps[1])
    converges = (trend.rate < _SLOWEST_DECAY) & (trend.slope > 0)
    remainder = np.where(converges, trend.remainder, 0)
    profile = np.full(len(side), _Profile.UNKNOWN, dtype=np.int8)
    profile[~converges & (gains[1] > _SLOWEST_DIVERGENCE * steps[1])] = _Profile.UNBOUNDED
    profile[level | (converges & (remainder < _LONGEST_EXTRAPOLATION))] = _Profile.LIMIT
    return profile, remainder, edge
