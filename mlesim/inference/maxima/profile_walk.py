"""Walks along one parameter's profile likelihood, toward an edge of its domain."""

import numpy as np
from numpy.typing import ArrayLike

from mlesim.arrays import Bools, Floats, Ints
from mlesim.inference.maxima.continuation import ProfilePath, likeliest
from mlesim.inference.objective import Objective
from mlesim.inference.optimize.ascent import ascend_directly, ascend_smoothly
from mlesim.inference.optimize.direct_search import made_possible
from mlesim.inference.optimize.newton import MOST_CORRECTIONS
from mlesim.inference.optimize.optimizer_state import OptimizerState, Stop

#: The least change of the log-likelihood that counts: ten times a search's own error.
_LEAST_CHANGE = 1e-8
#: Each failure quarters the step. After these, floating point has run out along the ridge.
_MOST_FAILURES = 5
#: Steps grow while the prediction comes this close to the profile.
_GOOD_PREDICTION = 1.0


class ProfileWalk:
    """Each walk holds one parameter, moves it to one side, and maximises over the others.

    The distance t is that parameter's free coordinate or, on the whole line, its logarithm. So the
    approach to any limit is exponential in t.
    """

    def __init__(
        self,
        objective: Objective,
        origin: OptimizerState,
        direction: Floats,
        parameter: Ints,
        first_step: Floats,
        searches_directly: ArrayLike = False,
    ) -> None:
        """`direction` is the profile's tangent in free coordinates, and points along the walk.
        It is about a standard error long.

        Unless a walk `searches_directly`, its steps fail where Newton's method is blocked.
        """
        size, count = origin.theta.shape
        self.walked: Bools = np.arange(size)[:, None] == parameter
        self.objective = objective.holding(self.walked)
        self._searches_directly = np.broadcast_to(searches_directly, count)
        self.side = np.sign(self._own(direction))
        self._origin, self._step = origin.theta, first_step.copy()
        # Far out on the whole line, the distance from 0 is the only sizeable step.
        far = np.minimum(np.abs(direction), np.abs(origin.theta) / objective.space.lengths)
        self._reach = np.maximum(self._own(far), 1)
        tangent = direction * objective.space.units(origin.theta)
        self.path = ProfilePath.beginning(
            self._own(origin.theta), origin.theta, origin.value, tangent / self._own(tangent)
        )
        self._error = objective.rounding(origin.theta) + np.where(
            origin.at_rest, origin.shortfall, 0
        )
        #: What the search at the path's last point had still to gain, if it was not finished.
        self.unfinished = np.zeros(count)
        self._failures = np.zeros(count, dtype=np.int64)
        self._on_support_end = origin.nonsmooth.any(axis=0) & origin.at_rest
        #: How the search stopped on the last step that failed, or UNBOUNDED if one still ahead did.
        self.obstacle = np.full(count, Stop.UNFINISHED)
        self._unbounded_at = np.zeros(count)
        #: Whether the sample was impossible there.
        self.left_support = np.zeros(count, dtype=bool)

    def _own(self, values: Floats, which: Ints | slice = slice(None)) -> Floats:
        own: Floats = np.where(self.walked[:, which], values, 0).sum(axis=0)
        return own

    @property
    def exhausted(self) -> Bools:
        return self._failures >= _MOST_FAILURES

    def advance(self, which: Ints) -> Floats:
        """Try a step of these walks. Returns what each gained: 0 if level, and NaN if it failed."""
        objective, path, walked = (
            self.objective.take(which),
            self.path.take(which),
            self.walked[:, which],
        )
        space, t = objective.space, path.t[-1] + self._step[which]
        distance = np.where(space.bounded, t, self._reach[which] * np.expm1(t)) * self.side[which]
        target = space.move(self._origin[:, which], distance * walked)
        position = self._own(target, which)
        guesses = np.where(walked[:, None], target[:, None], path.predictions(space, t, position))
        start, predicted = likeliest(objective, guesses)
        if (predicted == -np.inf).any():
            start = made_possible(objective, start)
        found = ascend_smoothly(objective, start, MOST_CORRECTIONS)
        ascend_directly(objective, found, self._searches_directly[which])

        rounding = objective.rounding(found.theta)
        error = rounding + np.where(found.at_rest, found.shortfall, 0)
        gain = found.value - path.value[-1]
        gain[np.abs(gain) <= _LEAST_CHANGE + error + self._error[which]] = 0
        # A search that has not finished can show that the profile rises, but not that it falls.
        usable = found.at_rest | ((gain > 0) & (found.stop == Stop.UNFINISHED))
        usable &= (rounding <= objective.most_rounding) & space.is_in_range(found.theta)
        blocked = (found.value == -np.inf) & self._on_support_end[which] & (path.t[-1] == 0)

        done = which[usable]
        self.path.append(
            done, t[usable], position[usable], found.theta[:, usable], found.value[usable]
        )
        self._error[done] = error[usable]
        self.unfinished[done] = np.where(found.at_rest, 0, found.shortfall)[usable]
        # Shorter steps toward the end of floating point would gain next to nothing.
        self._failures[which] += ~usable * np.where(space.is_in_range(target), 1, 2)
        self.obstacle[which[~usable]] = found.stop[~usable]
        self._unbounded_at[which] = np.where(
            found.stop == Stop.UNBOUNDED, t, self._unbounded_at[which]
        )
        self.obstacle[self._unbounded_at > self.path.t[-1]] = Stop.UNBOUNDED
        self.left_support[which[~usable]] = found.value[~usable] == -np.inf
        # Short steps grow faster, since a walk begins with one far shorter than it will need.
        growth = np.where(self._step[which] < 0.5, 4.0, 2.0)
        growth[~(found.value - predicted < _GOOD_PREDICTION)] = 1
        growth[(gain > 0) & (gain < (path.value[-1] - path.value[-2]) / 2)] = 1  # Near a limit.
        self._step[which] *= np.where(usable, growth, 1 / 4)
        return np.where(usable, gain, np.where(blocked, -np.inf, np.nan))
