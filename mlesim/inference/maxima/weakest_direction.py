"""Push a point both ways along its weakest direction, and read off what the profile does."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.inference.maxima.continuation import ProfilePath, Trend, weakest_direction
from mlesim.inference.maxima.profile_walk import ProfileWalk
from mlesim.inference.objective import MOST_ROUNDING, Objective
from mlesim.inference.optimize.ascent import ascend
from mlesim.inference.optimize.optimizer_state import Codes, OptimizerState, Stop

#: A peak that a first step this short passes over is higher by under 1e-4 of the curvature.
_FIRST_STEP = 1 / 32
#: A profile that is level over a factor of e**2, and falls on the other side, is at its limit.
_LEVEL_DISTANCE = 2.0
#: One that is level both ways over a factor of e**60, beyond the way back to values near 1, does
#: not depend on the parameter.
_FLAT_DISTANCE = 60.0
#: A profile that has gained less than this over a whole factor of e is close enough to its limit,
#: since the rest is extrapolated.
_LAST_GAIN = 1e-6
#: Steps that double reach the end of floating point in 15; the rest are for failures.
_MOST_STEPS = 30
#: Limits are approached at rates of 1/2 or more in t. What fades more slowly than this goes on.
_SLOWEST_DECAY = -0.2
#: A parameter that runs off keeps at least this pace beside t; a Burr scale's is 1 / c.
_SLOWEST_RUN = 0.004
#: Or else it keeps pace with this power of t; the generalized gamma's shapes go about as t**0.8.
_SLOWEST_POWER = 0.2
#: An unbounded likelihood gains a multiple of t; a gain at a hundredth of that pace is a limit's.
_SLOWEST_DIVERGENCE = 0.01
#: A supremum further than this above the last point is too uncertain to report.
_LONGEST_EXTRAPOLATION = 1.0


class Course(IntEnum):
    """What the profile does along the weakest direction."""

    FALLS = 0
    FLAT = 1
    #: It rises to a higher peak.
    PEAK_AHEAD = 2
    LIMIT = 3
    UNBOUNDED = 4
    UNKNOWN = 5


@dataclass
class Pushes:
    course: Codes
    #: The highest point, and how far above it the supremum lies.
    theta: Floats
    remainder: Floats
    #: The parameter that was walked, and -1 or 1 for each that runs off to its low or high edge.
    walked: Bools
    edge: Floats
    #: The parameters that move along a flat direction.
    undetermined: Bools


def push(objective: Objective, climbs: OptimizerState) -> Pushes:
    direction = weakest_direction(objective.holding(climbs.nonsmooth), climbs.theta)
    parameters = np.arange(len(direction))[:, None]
    # Where derivatives have failed, the direct search's cloud shows the weakest parameter.
    widest = parameters == (climbs.spread + objective.free).argmax(axis=0)
    direction = np.where(climbs.spread.any(axis=0) | ~direction.any(axis=0), widest, direction)
    walked = parameters == np.abs(direction).argmax(axis=0)
    if len(rising := np.flatnonzero(~climbs.at_rest)):
        climbs.put(rising, ascend(objective.holding(walked).take(rising), climbs.theta[:, rising]))

    walks = _BothWays(objective, climbs, direction)
    ahead, behind = walks.higher_sides()
    walk, rose, fell, level = walks.walk, walks.rose[ahead], walks.fell, walks.level
    # Rounding can end a ridge where it is already level, which then shows only behind the point.
    was_level = fell[behind] & (walks.level_until[behind] >= _LEVEL_DISTANCE) & climbs.at_rest
    was_level &= (walk.path.t[-1, ahead] == 0) & ~walk.left_support[ahead]
    path = _with_earlier_points(walk.path.take(ahead), walk.path.take(behind), was_level)
    is_level = level[ahead] | was_level
    course, remainder, edge = _extrapolated(objective, path, walked, walk.side[ahead], is_level)
    obstacle = np.where(walk.exhausted & ~level, walk.obstacle, Stop.UNFINISHED)[ahead]
    unchanged = ~(rose | fell[behind])
    # The gains may have shrunk only because the last search fell short.
    last_gain = path.value[-1] - path.value[-2]
    lagging = (last_gain > MOST_ROUNDING) & (walk.unfinished[ahead] > last_gain)
    course[lagging & (course == Course.LIMIT)] = Course.UNKNOWN
    cases = {  # The first that applies decides, and otherwise the extrapolation does.
        Course.FALLS: fell[ahead] & ~rose,
        Course.PEAK_AHEAD: rose & (fell[ahead] | (obstacle == Stop.BLOCKED)),
        Course.FLAT: unchanged & (level[ahead] | level[behind]),
        Course.UNKNOWN: unchanged,
        Course.UNBOUNDED: obstacle == Stop.UNBOUNDED,
    }
    course = np.select(list(cases.values()), list(cases), course).astype(np.int8)
    course[climbs.stop == Stop.UNBOUNDED] = Course.UNBOUNDED
    is_limit = course == Course.LIMIT
    moved = np.abs(objective.space.travel(climbs.theta, path.theta[-1])) > _SLOWEST_RUN * path.t[-1]
    undetermined = (moved | walked) & (course == Course.FLAT)
    remainder = np.where(is_limit & ~was_level, remainder, 0)
    # On a level ridge to a closed edge, the other parameters must have followed it there.
    ends = zip(objective.space.domains, objective.space.on_edges(climbs.theta, edge), strict=True)
    is_closed = np.all([domain.contains(end) for domain, end in ends], axis=0)
    follows = is_limit & is_closed & ~rose & ~was_level
    theta = np.where(follows, path.theta[-1], walks.best[:, ahead])
    return Pushes(course, theta, remainder, walked, edge * is_limit, undetermined)


class _BothWays:
    """Two walks from each point, each until it falls, levels off, or cannot be followed."""

    def __init__(self, objective: Objective, climbs: OptimizerState, direction: Floats) -> None:
        count = len(climbs.value)
        twice = np.tile(np.arange(count), 2)
        self._other, origin = np.roll(np.arange(2 * count), count), climbs.take(twice)
        self.walk = ProfileWalk(
            objective.take(twice),
            origin,
            np.hstack([direction, -direction]),
            np.abs(direction).argmax(axis=0)[twice],
            np.full(2 * count, _FIRST_STEP),
            (origin.nonsmooth | (origin.spread > 0)).any(axis=0),
        )
        units = objective.space.units(climbs.theta)[np.abs(direction).argmax(axis=0), range(count)]
        self._flat_distance = _FLAT_DISTANCE + np.nan_to_num(np.abs(np.log(units)))[twice]
        self.best, self._best_value = origin.theta.copy(), origin.value.copy()
        self.rose, self.fell, self.level = np.zeros((3, 2 * count), dtype=bool)
        #: The furthest distance at which each walk was level.
        self.level_until = np.zeros(2 * count)
        active = np.flatnonzero(origin.undecided | origin.at_rest)
        for _ in range(_MOST_STEPS):
            if len(active):
                self._advance(active)
                active = active[~self._is_done()[active]]
        # A flat top may end with the support.
        is_near = ~self.rose & (self.walk.path.t[-1] < _LEVEL_DISTANCE) & origin.at_rest
        self.fell |= self.walk.exhausted & self.walk.left_support & is_near

    def _advance(self, active: Ints) -> None:
        gain, path = self.walk.advance(active), self.walk.path
        higher = active[gain > 0]
        self.best[:, higher] = path.theta[-1][:, higher]
        self._best_value[higher] = path.value[-1, higher]
        self.rose[higher], self.fell[active[gain < 0]] = True, True
        self.level_until[active[gain == 0]] = path.t[-1, active[gain == 0]]
        slight = np.fmin(_LAST_GAIN * (path.t[2] - path.t[1]), path.value[1] - path.value[0])
        is_level = (gain == 0) | ((gain > 0) & (gain < slight[active]))
        self.level[active] = np.where(np.isnan(gain), self.level[active], is_level)

    def _is_done(self) -> Bools:
        other, t = self._other, self.walk.path.t
        slopes = self.rose | self.fell[other] | self.rose[other]
        levelled = self.level & (t[-1] >= np.where(slopes, _LEVEL_DISTANCE, self._flat_distance))
        # Where one side cannot be followed, the trend is read off the other, from three points.
        needed = (t[-1, other] == 0) & ~self.fell[other] & np.isnan(t[0]) & (t[-1] > 0)
        done: Bools = (self.fell & ~needed) | levelled | self.walk.exhausted
        return done

    def higher_sides(self) -> tuple[Ints, Ints]:
        """For each point, the walk that rose higher or else did not fall, and the other one."""
        first, second = np.where(self.rose, self._best_value, -np.inf).reshape(2, -1)
        count = len(first)
        is_second = np.where(np.maximum(first, second) > -np.inf, second > first, self.fell[:count])
        ahead = np.arange(count) + count * is_second
        return ahead, self._other[ahead]


def _with_earlier_points(path: ProfilePath, behind: ProfilePath, was_level: Bools) -> ProfilePath:
    """`path`, or the walk the other way turned round where `path` never left its first point."""
    stuck = (path.t[-1] == 0) & ((behind.t[0] == 0) | was_level)
    turned = ProfilePath(
        -behind.t[::-1], behind.position[::-1], behind.theta[::-1], behind.value[::-1], path.tangent
    )
    path.put(stuck, turned.take(stuck))
    return path


def _extrapolated(
    objective: Objective, path: ProfilePath, walked: Bools, side: Floats, level: Bools
) -> tuple[Codes, Floats, Floats]:
    """For profiles that do not fall: where they lead, what is left to gain, and what runs off."""
    steps, moves = np.diff(path.t, axis=0), path.moves(objective.space)
    gains = np.diff(path.value, axis=0)
    trends = Trend.of(steps[:, None], moves)
    # Where the walked parameter runs off very fast, the others go only as the log of its log.
    far = np.where(walked, np.abs(np.log(objective.space.units(path.theta[-1]))), 0).sum(axis=0)
    slowest_run = np.minimum(_SLOWEST_RUN, _SLOWEST_POWER / far)
    runs = (trends.rate > _SLOWEST_DECAY) & (np.abs(trends.slope) > slowest_run)
    runs &= (trends.monotone | np.isnan(steps[0])) & objective.free
    edge = np.where(walked, side, np.where(runs, np.sign(moves[1]), 0))
    edge[[domain.circular for domain in objective.space.domains]] = 0

    # The gap to the supremum is a power series in whichever parameter runs off most slowly.
    scales = np.concatenate([steps[:, None], np.abs(moves)], axis=1)
    usable = np.vstack([np.ones((1, len(side)), dtype=bool), runs & objective.space.bounded])
    slowest = np.where(usable, scales[1], np.inf).argmin(axis=0)
    trend = Trend.of(scales[:, slowest, np.arange(len(side))], gains)
    # What rises by no more than rounding is level too.
    level = level | (np.abs(gains[1]) < MOST_ROUNDING * steps[1])
    converges = (trend.rate < _SLOWEST_DECAY) & (trend.slope > 0)
    remainder = np.where(converges, trend.remainder, 0)
    course = np.full(len(side), Course.UNKNOWN, dtype=np.int8)
    course[~converges & (gains[1] > _SLOWEST_DIVERGENCE * steps[1])] = Course.UNBOUNDED
    course[level | (converges & (remainder < _LONGEST_EXTRAPOLATION))] = Course.LIMIT
    return course, remainder, edge
