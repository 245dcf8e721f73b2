"""What one iteration of Newton's method decides: to accept a trial, to stop, and where to go next.

These functions never branch on a value, so for a few parameters they are compiled into one loop.
"""

from typing import Any, NamedTuple

import numpy as np

from mlesim.arrays import Floats
from mlesim.inference.algebra import Step, newton_step
from mlesim.inference.objective import MOST_ROUNDING, Objective
from mlesim.inference.optimize.optimizer_state import Stop

# The decrement for each observation is the squared relative distance to the maximum. At this one
# the Hessian is taken within 1e-7 of it, and the last step, which costs no pass, leaves 1e-14.
_CONVERGED = 1e-14
# On the way to an edge, the decrement is the log-likelihood still to be gained. This much for each
# observation is of no statistical account, and still 1e4 times the rounding in a score.
_LEVEL = 1e-11
#: A decrement under this that no longer halves is rounding. It is 0.001 standard errors, squared.
_ROUNDING_FLOOR = 1e-6
#: A value may fall by this share of itself through rounding: about 64 units in the last place.
_VALUE_ROUNDING = 1e-14
#: Toward a maximum Newton's steps collapse, and toward an edge they stay near 1.
COLLAPSED_STEP = 0.01

_FIRST_RADIUS = 1.5
#: A factor of 9e6 in one step. Finite differences, which rounding misleads sooner, get one of 20.
_LONGEST_LOG_STEP, _LONGEST_DIFFERENCED_STEP = 16.0, 3.0
#: A step this long that repeats this share of the last one is on an exponential tail.
_LONG_STEP, _REPEATED_SHARE = 0.1, 0.7
#: A gain of this much resets the count of rejected steps.
_REAL_GAIN = 0.1
#: The fields of a `State` that have a row for each parameter come first.
_VECTORS = 5


class State(NamedTuple):
    """Views of one array's rows, so that a batch is passed on, or thinned, in one call."""

    theta: Any
    #: The step to try next, and Newton's own, before it was shortened or lengthened.
    step: Any
    newton: Any
    boost: Any
    #: Newton's step from the last trial, whether or not that was accepted.
    from_trial: Any
    value: Any
    radius: Any
    decrement: Any
    rejections: Any
    #: These are 0 or 1: at every trial so far, and then at the last.
    always_concave: Any
    concave: Any
    ill_conditioned: Any
    accepted: Any
    stop: Any

    @classmethod
    def of(cls, rows: Floats) -> "State":
        size = (len(rows) - len(cls._fields)) // _VECTORS + 1
        return cls(
            *[rows[k * size : (k + 1) * size] for k in range(_VECTORS)], *rows[_VECTORS * size :]
        )


def first_state(start: Floats) -> Floats:
    rows = np.zeros((_VECTORS * (len(start) - 1) + len(State._fields), start.shape[1]))
    state = State.of(rows)
    state.theta[:], state.boost[:], state.value[:] = start, 1, -np.inf
    state.radius[:], state.decrement[:], state.always_concave[:] = _FIRST_RADIUS, np.inf, 1
    return rows


def settings_of(objective: Objective) -> Floats:
    """The decrements of level ground and of convergence, and each parameter's longest step."""
    likelihood, n = objective.likelihood, objective.likelihood.total
    longest = _LONGEST_LOG_STEP if likelihood.analytic else _LONGEST_DIFFERENCED_STEP
    limits = [longest if domain.bounded else np.inf for domain in objective.space.domains]
    return np.array([min(_LEVEL * n, _ROUNDING_FLOOR), _CONVERGED * n, *limits])


def trial_radius(state: State) -> Any:
    return np.maximum(state.radius, 2 * np.abs(state.step).max(axis=0))


def next_state(
    settings: Floats, rows: Floats, trial: Floats, value: Floats, score: Floats, curved: Floats
) -> Floats:
    """`curved` is the information at the trial, in the free coordinates."""
    new = newton_step(score, curved, trial_radius(State.of(rows)))
    return state_after(settings, rows, trial, value, score, new)


def state_after(
    settings: Floats, rows: Floats, trial: Floats, value: Floats, score: Floats, new: Step
) -> Floats:
    """At an accepted trial with its next step planned, or else with the step shortened."""
    state = State.of(rows)
    accepted, radius = _is_progress(state, value, new), trial_radius(state)
    step, boost = _planned(settings, state, score, new, radius)
    shorter, gained = state.step / 4, accepted & (value > state.value + _REAL_GAIN)
    after = State(
        np.where(accepted, trial, state.theta),
        np.where(accepted, step, shorter),
        np.where(accepted, new.step, state.newton),
        np.where(accepted, boost, 1.0),
        new.step,
        np.where(accepted, value, state.value),
        np.where(accepted, radius, np.abs(shorter).max(axis=0)),
        np.where(accepted, new.decrement, state.decrement),
        np.where(gained, 0.0, state.rejections + ~accepted),
        np.where(new.concave, state.always_concave, 0.0),
        new.concave,
        new.ill_conditioned & np.isfinite(new.decrement),
        accepted,
        _stop(settings, state, accepted, new),
    )
    return np.vstack(after)


def _is_progress(state: State, value: Floats, new: Step) -> Any:
    gain = value - state.value
    # Near the top a gain can drown in the value's rounding while the score still shows the way.
    nearer = new.concave & (4 * new.decrement < state.decrement)
    drowned = nearer & (state.decrement < MOST_ROUNDING) & (gain > -MOST_ROUNDING)
    progress = (gain >= -_VALUE_ROUNDING * np.abs(value)) | drowned
    return progress & np.isfinite(value + new.decrement + new.step.sum(axis=0))


def _stop(settings: Floats, state: State, accepted: Any, new: Step) -> Any:
    length = np.abs(new.step).max(axis=0)
    collapsed = length <= COLLAPSED_STEP
    floored = (new.decrement < _ROUNDING_FLOOR) & (new.decrement > state.decrement / 2) & collapsed
    level = accepted & ((new.decrement < settings[0]) | floored)
    running = length > np.maximum(COLLAPSED_STEP, np.abs(state.newton).max(axis=0) / 3)
    has_moved = state.decrement < np.inf
    # Where it is convex, a decrement that grows shows a way off the level ground.
    stays = (new.concave & running & has_moved) | (
        ~new.concave & (new.decrement <= state.decrement)
    )
    converged = new.concave & collapsed & (floored | (new.decrement < settings[1]))
    otherwise = np.where(level & stays, float(Stop.LEVEL), float(Stop.UNFINISHED))
    return np.where(level & converged, float(Stop.CONVERGED), otherwise)


def _planned(
    settings: Floats, state: State, score: Floats, new: Step, radius: Floats
) -> tuple[Any, Any]:
    """The next step, within its limits, and the factor by which it was lengthened."""
    size, limit = np.abs(new.step), np.minimum(radius, settings[2:, None])
    step = new.step / np.maximum(1, (size / limit).max(axis=0))
    # On an exponential tail each Newton step gains a factor e, so take more and more of them at
    # once, but not so many that the score sinks into its rounding.
    repeated = (size > _LONG_STEP) & (new.step * state.newton > _REPEATED_SHARE * state.newton**2)
    needed = 1 + np.log(np.maximum(score * step / settings[0], 1))
    boost = np.where(repeated, np.minimum(2 * state.boost, needed), 1.0)
    return np.clip(step * boost, -limit, limit), boost
