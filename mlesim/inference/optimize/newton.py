"""A safeguarded Newton climb for a whole batch, which retires each member as it stops."""

import numpy as np

from mlesim.arrays import Floats
from mlesim.compiler.fused import run_fused
from mlesim.inference.algebra import Step, newton_step, turned_back
from mlesim.inference.covariance import inverse_information
from mlesim.inference.objective import Objective
from mlesim.inference.optimize.optimizer_state import OptimizerState, Stop
from mlesim.inference.optimize.singularities import is_collapsed, rises_to_end_of_floats
from mlesim.inference.optimize.step_control import (
    State,
    first_state,
    next_state,
    settings_of,
    state_after,
    trial_radius,
)

#: A maximum is clear if no standard error is over 10 free units, which is a factor of 20,000.
_LARGEST_CLEAR_VARIANCE = 10.0**2
#: Each rejection quarters the step, so these leave 4e-9 of it. A real gain resets the count.
_MOST_REJECTIONS = 14
#: A climb that needs more is crawling along a curved ridge, which a profile follows better.
MOST_ITERATIONS = 60
#: From a point predicted along a profile, a climb that needs more than this is lost.
MOST_CORRECTIONS = 16
#: With its radius doubling, a climb needs this many to narrow a peak to the last digit.
_FIRST_COLLAPSE = 6
#: And it needs more than this many to reach the end of floating point.
_FIRST_END_OF_FLOATS = 12
#: With more parameters an iteration takes over 0.2 s to compile, and NumPy's calls matter less.
_MOST_FUSED = 6


def newton(
    objective: Objective, start: Floats, iterations: int = MOST_ITERATIONS
) -> OptimizerState:
    """Climb from `start`. The searches stop as CONVERGED, LEVEL, UNFINISHED or UNBOUNDED."""
    done, whole = OptimizerState.beginning(start), objective
    ends, information, place = first_state(start), done.covariance, np.arange(start.shape[1])
    rows, trial, settings = ends.copy(), start, settings_of(objective)
    for iteration in range(iterations if len(place) else 0):
        rows, curvature = _iterate(objective, settings, rows, trial, iteration)
        state = State.of(rows)
        going = (state.stop == Stop.UNFINISHED) & (iteration < iterations - 1)
        going &= state.rejections <= (_MOST_REJECTIONS if iteration else 0)
        if np.count_nonzero(going) < len(going):
            which, kept = (~going).nonzero()[0], going.nonzero()[0]
            ends[:, place[which]] = rows.take(which, axis=1)
            information[..., place[which]] = curvature.take(which, axis=2)
            if not len(kept):
                break
            rows, place, objective = rows.take(kept, axis=1), place[kept], objective.take(kept)
            state = State.of(rows)
        trial = objective.space.move(state.theta, state.step)
    if iterations:
        _record(whole, done, State.of(ends), information)
    return done


def _record(objective: Objective, done: OptimizerState, end: State, information: Floats) -> None:
    converged = end.stop == Stop.CONVERGED
    done.theta = np.where(converged, objective.space.move(end.theta, end.from_trial), end.theta)
    if (region := objective.likelihood.region) is not None:  # That last step was never tried.
        done.theta = np.where(region.contains(done.theta), done.theta, end.theta)
    done.value[:], done.stop[:], done.shortfall[:] = end.value, end.stop, end.decrement
    done.concave[:] = end.always_concave
    done.heading = np.where((end.stop == Stop.LEVEL) & (end.concave > 0), end.from_trial, 0)
    information[..., ~converged] = np.nan
    done.covariance = inverse_information(objective, done.theta, information)
    clear = np.diagonal(done.covariance).max(axis=1) < _LARGEST_CLEAR_VARIANCE
    done.stop[converged & ~clear], done.covariance[..., ~clear] = Stop.LEVEL, np.nan


def _iterate(
    objective: Objective, settings: Floats, rows: Floats, trial: Floats, iteration: int
) -> tuple[Floats, Floats]:
    """Try one step. Returns the new state, and the information at the trial."""
    size = len(trial)
    value, score, hessian = objective.derivatives(trial)
    information = -hessian
    curved = information.copy()
    curved.reshape(size * size, -1)[:: size + 1] -= objective.space.bends(trial, score)
    arrays = rows, trial, value, score, curved
    is_fused = size <= _MOST_FUSED
    after = run_fused(next_state, settings, *arrays) if is_fused else next_state(settings, *arrays)
    state = State.of(after)
    if len(ill := state.ill_conditioned.nonzero()[0]):
        before, at = rows[:, ill], trial[:, ill]
        new = _along_axes(objective.take(ill), at, curved[..., ill], trial_radius(State.of(before)))
        after[:, ill] = state_after(settings, before, at, value[ill], score[:, ill], new)
    suspect = state.accepted > 0
    if iteration < _FIRST_COLLAPSE:
        suspect &= state.stop != Stop.UNFINISHED
    if np.count_nonzero(suspect):
        unbounded = is_collapsed(objective, trial, value, information)
        if iteration >= _FIRST_END_OF_FLOATS:
            unbounded |= rises_to_end_of_floats(objective, trial, score, information)
        state.stop[suspect & unbounded] = Stop.UNBOUNDED
    if not iteration:  # A start without derivatives still has a value.
        state.value[:] = np.fmax(value, -np.inf)
    return after, information


def _along_axes(objective: Objective, theta: Floats, information: Floats, radius: Floats) -> Step:
    """Newton's step where the information is too ill conditioned for the parameters' own axes."""
    axes, score, turned = objective.along_axes(theta, information)
    new = newton_step(score, turned, radius)
    return new._replace(step=turned_back(axes, new.step) * objective.free)
